// Normalisation.
#include "call.h"

namespace convoy::onnx {
namespace {

Tensor apply_channels_first(const char* op, const Tensors& inputs, float eps) {
  const Tensor& x = inputs[0];
  const Names names =
      transformed(inputs, [](const Tensor& each) { return each.in(channels_first(each.rank())); });
  return tensor_of(*x.draft, x.draft->add(op, names, {{"epsilon", eps}}), x.shape,
                   channels_first(x.rank()));
}

Tensor filled_vector(Draft& draft, int64_t count, float value) {
  return floats(draft, {count}, std::vector(count, value));
}

Tensor normalise_instances(const Tensor& x, float eps) {
  return apply_channels_first(
      "InstanceNormalization",
      {x, filled_vector(*x.draft, x.size(-1), 1), filled_vector(*x.draft, x.size(-1), 0)}, eps);
}

Tensor stored_batch_norm_row(Call& call) {
  return apply_channels_first("BatchNormalization", call.inputs(), call.real("eps"));
}

/// In inference, only a PyTorch module without running statistics has this.
Tensor batch_norm_row(Call& call) {
  const Tensors inputs = call.inputs();
  const Tensor& x = inputs[0];
  const Integers axes = plain_order(x.rank() - 1);
  const Tensor centred = x - reduce("ReduceMean", x, axes);
  const Tensor variance = reduce("ReduceMean", centred * centred, axes);
  return centred / map("Sqrt", {variance + call.real("eps")}) * inputs[1] + inputs[2];
}

/// If `value` only repeats one vector along its leading axes, that vector.
std::optional<Tensor> repeated_vector(Call& call, ValueId value) {
  const int64_t count = call.program.type(value).columns();
  while (call.program.type(value).columns() == count) {
    if (call.program.type(value).elements() == count) return reshape(call.tensor(value), {count});
    const convoy::Node* source = call.program.producer(value);
    const std::string op = source != nullptr ? source->op->name() : "";
    if (op == "fill") {
      const auto number = static_cast<float>(source->op->attributes().at(0).value.real());
      return filled_vector(call.draft, count, number);
    }
    if (!is_among(op, {"reshape", "expand", "broadcast"})) break;
    value = source->inputs[0];
  }
  return std::nullopt;
}

/// The op takes a weight and a bias for each sample, but ONNX's only one for all.
Tensor instance_norm_row(Call& call) {
  const Tensor x = call.input(0);
  const std::optional<Tensor> weight = repeated_vector(call, call.input_value(1));
  const std::optional<Tensor> bias = repeated_vector(call, call.input_value(2));
  if (weight && bias) {
    return apply_channels_first("InstanceNormalization", {x, *weight, *bias}, call.real("eps"));
  }
  Shape per_sample = x.shape;
  std::fill(per_sample.begin() + 1, per_sample.end() - 1, 1);
  const Tensor scaled =
      normalise_instances(x, call.real("eps")) * reshape(call.input(1), per_sample);
  return scaled + reshape(call.input(2), per_sample);
}

/// With channels first, a group is one run of elements, and so counts as an instance.
Tensor group_norm_row(Call& call) {
  const Tensors inputs = call.inputs();
  const Tensor& x = inputs[0];
  const int64_t groups = call.integer("groups");
  const Order order = channels_first(x.rank());
  const Shape runs{x.size(0), groups, element_count(x.shape) / x.size(0) / groups};
  Tensor y = normalise_instances(transposed(reshape(permute(x, order), runs)), call.real("eps"));
  y.shape = x.shape;
  y.order = order;
  return y * inputs[1] + inputs[2];
}

Tensor layer_norm_row(Call& call) {
  const Names inputs = transformed(call.inputs(), &Tensor::plain);
  const Attributes attributes{{"axis", int64_t{-1}}, {"epsilon", call.real("eps")}};
  return tensor_of(call.draft, call.draft.add("LayerNormalization", inputs, attributes),
                   call.output_shape());
}

Tensor rms_norm_row(Call& call) {
  const Tensor x = call.input(0);
  const Tensor power = reduce("ReduceMean", map("Pow", {x, scalar(call.draft, 2)}), {-1});
  const Tensor y = x / map("Sqrt", {power + call.real("eps")});
  return y * call.input(1);
}

}  // namespace

Rows norm_rows() {
  return {{"batch_norm_with_statistics", stored_batch_norm_row},
          {"batch_norm", batch_norm_row},
          {"instance_norm", instance_norm_row},
          {"group_norm", group_norm_row},
          {"layer_norm", layer_norm_row},
          {"rms_norm", rms_norm_row}};
}

}  // namespace convoy::onnx
