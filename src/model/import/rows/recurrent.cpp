// nn.LSTM, nn.GRU and nn.RNN, and their cells.
#include <utility>

#include "convoy/base/input_limits.h"
#include "convoy/ops/sequences.h"
#include "layers.h"

namespace convoy::aten {
namespace {

struct CellWeights {
  Tensor of_input;
  Tensor of_hidden;
  std::optional<Tensor> input_bias;
  std::optional<Tensor> hidden_bias;
  std::optional<Tensor> projection;  ///< Of an LSTM's h, with proj_size.
};

/// A cell's outputs [sample, time, unit], and its last state: h and an LSTM's c, [sample, unit].
struct CellResults {
  Tensor y;
  Tensors state;
};

/// `gates` is the input's part of them, [sample, time, gate * unit].
CellResults scan_gates(Builder& builder, ops::Cell cell, const Tensor& gates, const Tensors& state,
                       const Tensor& weight, const std::optional<Tensor>& bias) {
  const int64_t samples = gates.size(0);
  const int64_t units = weight.size(1);
  const ops::CellSizes sizes = ops::sizes_of(cell);
  const Tensor first = concat(state, 1);
  if (weight.shape() != Shape{gates.size(2), units} || gates.size(2) != sizes.gates * units ||
      first.shape() != Shape{samples, sizes.state_parts * units}) {
    throw InputError("its input, its state and its weights do not suit each other");
  }
  builder.unrolled_steps += gates.size(1);
  if (builder.unrolled_steps > input_limit::recurrent_steps) {
    throw InputError("the recurrent layers are over the limit of {} time steps in all",
                     input_limit::recurrent_steps);
  }
  ValueIds inputs{gates.value(builder), first.value(builder), weight.value(builder)};
  if (bias) inputs.push_back(channel_vector(builder, *bias, gates.size(2)));
  const ValueIds outputs = builder.program().apply_all(ops::recurrent(cell), inputs);
  const Tensor last(builder, outputs[1], first.shape(), plain_order(2));
  CellResults results{{builder, outputs[0], {samples, gates.size(1), units}, plain_order(3)}, {}};
  for (int64_t part = 0; part < sizes.state_parts; ++part) {
    results.state.push_back(slice(last, 1, {part * units, (part + 1) * units}));
  }
  return results;
}

/// x is [sample, time, feature].
CellResults run_cell(Builder& builder, ops::Cell cell, const Tensor& x, Tensors state,
                     const CellWeights& weights) {
  Tensor gates = apply_linear(builder, x, weights.of_input, weights.input_bias);
  if (!weights.projection) {
    return scan_gates(builder, cell, gates, state, weights.of_hidden, weights.hidden_bias);
  }
  // The scan carries h before its projection. The given h has had that, so it joins the input.
  const Tensor from_first = apply_linear(builder, state[0], weights.of_hidden, std::nullopt);
  gates = gates + pad(unsqueeze(from_first, 1), 1, 0, x.size(1) - 1);
  state[0] = full(state.back().shape(), 0);
  CellResults results =
      scan_gates(builder, cell, gates, state, matmul(weights.of_hidden, *weights.projection),
                 weights.hidden_bias);
  for (Tensor* h : {&results.y, results.state.data()}) {
    *h = apply_linear(builder, *h, *weights.projection, std::nullopt);
  }
  return results;
}

Tensors read_first_state(const Call& call, ops::Cell cell) {
  Tensors state = cell == ops::Cell::lstm ? call.tensors("hx") : Tensors{call.tensor("hx")};
  if (std::ssize(state) == ops::sizes_of(cell).state_parts) return state;
  throw InputError("an LSTM's state must be h and c");
}

Results import_cell(const Call& call, ops::Cell cell) {
  const Tensor x = call.tensor("input");
  const CellWeights weights{call.tensor("w_ih"), call.tensor("w_hh"), optional_tensor(call, "b_ih"),
                            optional_tensor(call, "b_hh")};
  return run_cell(call.builder(), cell, unsqueeze(x, 1), read_first_state(call, cell), weights)
      .state;
}

/// The weights of each layer's cells, with a layer's two directions next to each other.
std::vector<CellWeights> read_cell_weights(const Call& call, int64_t cells) {
  const Tensors all = call.tensors("params");
  const bool has_biases = call.flag("has_biases");
  const int64_t usual = has_biases ? 4 : 2;
  const int64_t each = cells > 0 && std::ssize(all) % cells == 0 ? std::ssize(all) / cells : 0;
  if (each != usual && each != usual + 1) {
    throw InputError("its {} tensors do not suit its layers", all.size());
  }
  std::vector<CellWeights> weights;
  for (auto own = all.begin(); own != all.end(); own += each) {
    weights.push_back({own[0], own[1]});
    if (has_biases) weights.back().input_bias = own[2];
    if (has_biases) weights.back().hidden_bias = own[3];
    if (each > usual) weights.back().projection = own[usual];
  }
  return weights;
}

Tensor reversed_in_time(Builder& builder, const Tensor& x) {
  return resample(builder, x, 1, make_taps(x.size(1), [&](int64_t time) {
                    return std::vector<ops::Tap>{{x.size(1) - 1 - time}};
                  }));
}

/// One cell's part of a state [cell, sample, unit].
Tensors state_of_cell(const Tensors& state, int64_t cell) {
  return transformed(state, [&](const Tensor& part) { return select(part, 0, cell); });
}

Results import_recurrent(const Call& call, ops::Cell cell) {
  if (call.has("batch_sizes")) {
    throw InputError("packed sequences are not supported; pass padded ones, and mask the results");
  }
  Builder& builder = call.builder();
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  const auto weights = read_cell_weights(call, checked_mul(call.integer("num_layers"), directions));
  const double dropout = dropped_share(call, call.real("dropout"), call.flag("train"));
  const Tensors first = read_first_state(call, cell);
  const AxisList samples_first = call.flag("batch_first") ? AxisList{0, 1, 2} : AxisList{1, 0, 2};
  Tensor x = permute(call.tensor("input"), samples_first);
  Tensors outputs;
  std::vector<Tensors> last(first.size());
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const auto in_order = [&](const Tensor& sequence) {
      return i % directions == 0 ? sequence : reversed_in_time(builder, sequence);
    };
    const CellResults results =
        run_cell(builder, cell, in_order(x), state_of_cell(first, i), weights[i]);
    outputs.push_back(in_order(results.y));
    for (size_t part = 0; part < last.size(); ++part) {
      last[part].push_back(unsqueeze(results.state[part], 0));
    }
    if (std::ssize(outputs) < directions) continue;
    x = concat(std::exchange(outputs, {}), 2);
    if (i + 1 < std::ssize(weights)) x = apply_dropout(call, x, dropout, fmt::format("/{}", i));
  }
  Tensors results{permute(x, samples_first)};
  for (const Tensors& parts : last) results.push_back(concat(parts, 0));
  return results;
}

}  // namespace

Rows recurrent_rows() {
  using enum ops::Cell;
  Rows rows;
  for (const ops::Cell cell : {lstm, gru, rnn_tanh, rnn_relu}) {
    const std::string name = ops::recurrent(cell)->name();
    rows.push_back({name, [=](const Call& call) { return import_recurrent(call, cell); }});
    rows.push_back({name + "_cell", [=](const Call& call) { return import_cell(call, cell); }});
  }
  return rows;
}

}  // namespace convoy::aten
