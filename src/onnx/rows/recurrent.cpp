// Recurrent layers. ONNX's take the sequence with time first, and have their gates in another
// order.
#include "call.h"

namespace convoy::onnx {
namespace {

/// The sequence, and the weight and optional bias that give the input's part of the gates.
Tensors gate_sources(Call& call) {
  const convoy::Node* source = call.program.producer(call.input_value(0));
  if (source != nullptr && source->op->name() == "dense") {
    return transformed(source->inputs, [&](ValueId value) { return call.tensor(value); });
  }
  // ONNX always multiplies the sequence by a matrix.
  const Tensor gates = call.input(0);
  const Tensor zeros = full(call.draft, {gates.size(-1), gates.size(-1)}, 0);
  return {gates, map("EyeLike", {zeros})};
}

/// `gates` lists PyTorch's places of the gates that ONNX has first, second and so on.
Tensor recurrent_cell(Call& call, const char* op, const Integers& gates, Attributes attributes) {
  const Shape& shape = call.output_shape();
  const int64_t samples = shape[0];
  const int64_t units = shape[2];
  const auto part = [&](const Tensor& x, int64_t axis, int64_t i) {
    return slice(x, axis, {i * units, (i + 1) * units});
  };
  const auto reordered = [&](const Tensor& x) {
    return concat(transformed(gates, [&](int64_t gate) { return part(x, 0, gate); }), 0);
  };
  const auto in_one_direction = [](const Tensor& x) {
    Shape with_direction = x.shape;
    with_direction.insert(with_direction.begin(), 1);
    return reshape(x, with_direction).plain();
  };
  const auto bias_in = [&](const Tensors& inputs, size_t i) {
    return i < inputs.size() ? reordered(inputs[i])
                             : full(call.draft, {std::ssize(gates) * units}, 0);
  };

  const Tensors from_input = gate_sources(call);
  const Tensors own = call.inputs();
  Names inputs{from_input[0].in({1, 0, 2}), in_one_direction(reordered(from_input[1])),
               in_one_direction(reordered(own[2])),
               in_one_direction(concat({bias_in(from_input, 2), bias_in(own, 3)}, 0)), ""};
  const int64_t state_parts = own[1].size(1) / units;
  for (int64_t i = 0; i < state_parts; ++i) inputs.push_back(in_one_direction(part(own[1], 1, i)));
  attributes.push_back({"hidden_size", units});
  const Names outputs = call.draft.add_with_outputs(1 + state_parts, op, inputs, attributes);

  const Tensors last_state =
      transformed(std::span(outputs).subspan(1), [&](const std::string& name) {
        return reshape(tensor_of(call.draft, name, {1, samples, units}), {samples, units});
      });
  call.further_outputs = {concat(last_state, 1)};
  const Tensor y = tensor_of(call.draft, outputs[0], {shape[1], 1, samples, units});
  return permute(reshape(y, {shape[1], samples, units}), {1, 0, 2});
}

Tensor lstm_row(Call& call) {
  return recurrent_cell(call, "LSTM", {0, 3, 1, 2}, {});
}

Tensor gru_row(Call& call) {
  return recurrent_cell(call, "GRU", {1, 0, 2}, {{"linear_before_reset", int64_t{1}}});
}

Tensor rnn_tanh_row(Call& call) {
  return recurrent_cell(call, "RNN", {0}, {});
}

Tensor rnn_relu_row(Call& call) {
  return recurrent_cell(call, "RNN", {0}, {{"activations", Names{"Relu"}}});
}

}  // namespace

Rows recurrent_rows() {
  return {
      {"lstm", lstm_row}, {"gru", gru_row}, {"rnn_tanh", rnn_tanh_row}, {"rnn_relu", rnn_relu_row}};
}

}  // namespace convoy::onnx
