// LSTM, GRU and RNN layers, unrolled as they are lowered: a product and a map for each time step,
// which a GPU may replace by one scan. The products with the input and the weight's gradient take
// all steps at once.
#include "convoy/base/error.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/recurrent_scan.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"
#include "dense.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

constexpr int64_t work_per_unit = 64;

template <class Step>
void offer_scan(Lowering& at, const kernels::RecurrentScan<Step>& scan, int64_t replaces) {
  using Scan = kernels::RecurrentScan<Step>;
  at.emit(ScanCommand{Scan::name, functor_bytes_of(scan), scan.blocks(), Scan::threads,
                      byte_count({scan.shared_floats()}, DType::f32), replaces});
}

/// A scan's block would have too few threads for a cell with a single gate.
template <class Step>
constexpr bool has_scan = Step::gates > 1;

/// The two parts of a state's gradient as the steps pass them back, each [sample, unit].
struct StateGradient {
  int64_t samples;
  int64_t units;
  float* from_next;
  float* carried;

  /// Starts from the last state's gradient, which is input 4 if there is one.
  void emit_start(Lowering& at) const {
    const int64_t columns = at.input_count() > 4 ? at.input_type(4).columns() : 0;
    for (const auto& [first, part] : {std::pair{int64_t{0}, from_next}, {units, carried}}) {
      if (first < columns) {
        at.map(kernels::CopyColumns{at.input(4), columns, first, part, units, 0}, samples, units);
      } else {
        at.map(kernels::Fill{0, part}, 1, samples * units);
      }
    }
  }

  /// Writes the first state's gradient. What is carried belongs to c if there is one, and else to
  /// h.
  void emit_end(Lowering& at, float* dstate, int64_t columns) const {
    if (columns == units) {
      return at.map(kernels::Add<float>{from_next, carried, dstate}, 1, samples * units);
    }
    at.map(kernels::CopyColumns{from_next, units, 0, dstate, columns, 0}, samples, units);
    at.map(kernels::CopyColumns{carried, units, 0, dstate, columns, units}, samples, units);
  }
};

/// (dy, weight, previous, saved, optional gradient of the last state) -> the gradients of the
/// input's part of the gates, of the hidden state's part where that differs, and of the first state
/// if its type is given.
template <class Step>
OpPtr recurrent_gradient(const std::string& name, const TensorType& gates,
                         const std::optional<TensorType>& state) {
  constexpr size_t parts = Step::parts_differ ? 2 : 1;
  const auto lower = [state](Lowering& at) {
    const Shape& dy = at.input_type(0).shape;
    const int64_t samples = dy[0];
    const int64_t units = dy[2];
    const int64_t width = at.input_type(1).rows();
    const StateGradient passed{samples, units, at.take_floats(samples * units),
                               at.take_floats(samples * units)};
    const kernels::CellGradientBuffers buffers{
        .dy = at.input(0),
        .from_next = passed.from_next,
        .previous = at.input(2),
        .saved = at.input(3),
        .carried = passed.carried,
        .dinput = at.output(0),
        .dhidden = Step::parts_differ ? at.output(1) : nullptr,
        .dhidden_now = at.take_floats(samples * width)};
    const GemmCommand product = granted_gemm(
        at,
        {samples, units, width, false, false, buffers.dhidden_now, at.input(1), passed.from_next});
    passed.emit_start(at);
    if constexpr (has_scan<Step>) {
      offer_scan<Step>(at,
                       {.step = {{units, dy[1], 0}, buffers},
                        .samples = samples,
                        .weight = at.input(1),
                        .sequence = Step::parts_differ ? buffers.dhidden : buffers.dinput,
                        .product = passed.from_next},
                       2 * dy[1] - 1);
    }
    const auto emit_step = [&](int64_t time) {
      at.map(Step{{units, dy[1], time}, buffers}, samples, units, work_per_unit / 2);
    };
    at.unroll(dy[1] - 1, [&](int64_t from_end) {
      emit_step(dy[1] - 1 - from_end);
      at.emit(product);
    });
    emit_step(0);
    if (!state) return;
    at.emit(product);
    passed.emit_end(at, at.output(parts), state->columns());
  };
  TensorTypes outputs(parts, gates);
  if (state) outputs.push_back(*state);
  return gradient_op(name + "_gradient", outputs, {}, lower);
}

/// Its by-products are the sequences `previous` and `saved`.
template <class Step, class StepGradient>
class Recurrent : public Op {
 public:
  explicit Recurrent(std::string name) : name_(std::move(name)) {}
  std::string name() const override { return name_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const int64_t units = inputs[2].columns();
    ensure(inputs[0].shape.size() == 3 && inputs[0].columns() == Step::gates * units &&
               inputs[1].shape == Shape{inputs[0].shape[0], Step::state_parts * units},
           "gates and state suit their weight");
    const TensorType y = with_columns(inputs[0], units);
    return {y, inputs[1], y, with_columns(y, Step::saved_parts * units)};
  }

  void lower(Lowering& at) const override {
    const Shape& y = at.output_type().shape;
    const int64_t samples = y[0];
    const int64_t units = y[2];
    const int64_t width = Step::gates * units;
    float* from_hidden = at.take_floats(samples * width);
    const kernels::CellBuffers buffers{.from_input = at.input(0),
                                       .from_hidden = from_hidden,
                                       .bias = at.optional_input(3),
                                       .state = at.output(1),
                                       .hidden = at.take_floats(samples * units),
                                       .y = at.output(0),
                                       .previous = at.output(2),
                                       .saved = at.output(3)};
    const GemmCommand product = granted_gemm(
        at, {samples, width, units, false, true, buffers.hidden, at.input(2), from_hidden});
    at.map(kernels::CopyColumns{.x = at.input(1), .y = buffers.state}, 1,
           at.input_type(1).elements());
    at.map(
        kernels::CopyColumns{at.input(1), Step::state_parts * units, 0, buffers.hidden, units, 0},
        samples, units);
    if constexpr (has_scan<Step>) {
      offer_scan<Step>(at,
                       {.step = {{units, y[1], 0}, buffers},
                        .samples = samples,
                        .weight = at.input(2),
                        .sequence = buffers.y,
                        .product = from_hidden,
                        .start = at.input(1)},
                       2 * y[1]);
    }
    at.unroll(y[1], [&](int64_t time) {
      at.emit(product);
      at.map(Step{{units, y[1], time}, buffers}, samples, units, work_per_unit);
    });
  }

  void differentiate(Backward& backward) const override {
    Program& program = backward.program();
    ValueIds inputs{backward.take_gradient(0), backward.input(2), backward.output(2),
                    backward.output(3), backward.take_gradient(1)};
    if (inputs[0] == no_value) {
      inputs[0] = program.apply(fill(program.type(backward.output()).shape, 0), {});
    }
    if (inputs.back() == no_value) inputs.pop_back();
    const auto state = backward.wants(1) ? std::optional(backward.input_type(1)) : std::nullopt;
    const ValueIds parts = program.apply_all(
        recurrent_gradient<StepGradient>(name_, backward.input_type(0), state), inputs);
    const ValueId dhidden = parts[StepGradient::parts_differ ? 1 : 0];
    backward.give(3, sum_rows(), {dhidden});
    backward.give(2, dense_weight_gradient(backward.input_type(2)), {dhidden, backward.output(2)});
    backward.give(1, parts.back());
    backward.give(0, parts.front());
  }

 private:
  std::string name_;
};

template <bool rectifies>
using Rnn = Recurrent<kernels::RnnStep<rectifies>, kernels::RnnStepGradient<rectifies>>;

class RecallState : public Op {
 public:
  RecallState(int64_t rows, int64_t period) : rows_(rows), period_(period) {}
  std::string name() const override { return "recall_state"; }
  Attributes attributes() const override { return {{"reset_every", period_}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{{rows_, inputs[0].columns()}}};
  }

  void lower(Lowering& at) const override {
    const TensorType& kept = at.input_type(0);
    const auto period = static_cast<uint32_t>(std::min<int64_t>(period_, UINT32_MAX));
    at.map(kernels::RecallState{at.input<kernels::SlotInfo>(1), period, kept.rows() > rows_,
                                at.input(0), kept.columns(), at.output()},
           rows_, kept.columns());
  }

 private:
  int64_t rows_;
  int64_t period_;
};

class PlaceState : public Op {
 public:
  explicit PlaceState(int64_t batch) : batch_(batch) {}
  std::string name() const override { return "place_state"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{{batch_, inputs[0].columns()}}};
  }

  void lower(Lowering& at) const override {
    const TensorType& state = at.input_type(0);
    at.map(kernels::PlaceState{at.input<kernels::SlotInfo>(1), at.input(0), state.rows(),
                               state.columns(), at.output()},
           batch_, state.columns());
  }

 private:
  int64_t batch_;
};

}  // namespace

CellSizes sizes_of(Cell cell) {
  if (cell == Cell::lstm) return {kernels::LstmStep::gates, kernels::LstmStep::state_parts};
  if (cell == Cell::gru) return {kernels::GruStep::gates, kernels::GruStep::state_parts};
  return {1, 1};
}

OpPtr recurrent(Cell cell) {
  if (cell == Cell::lstm) {
    return std::make_shared<Recurrent<kernels::LstmStep, kernels::LstmStepGradient>>("lstm");
  }
  if (cell == Cell::gru) {
    return std::make_shared<Recurrent<kernels::GruStep, kernels::GruStepGradient>>("gru");
  }
  if (cell == Cell::rnn_tanh) return std::make_shared<Rnn<false>>("rnn_tanh");
  return std::make_shared<Rnn<true>>("rnn_relu");
}

OpPtr recall_state(int64_t rows, int64_t period) {
  return std::make_shared<RecallState>(rows, period);
}

OpPtr place_state(int64_t batch) {
  return std::make_shared<PlaceState>(batch);
}

}  // namespace convoy::ops
