// Matrix products, reductions and softmax.
#include "call.h"

namespace convoy::onnx {
namespace {

/// The weight keeps its shape in the file, and runtimes transpose it once as they load it.
Tensor dense_row(Call& call) {
  const Tensors inputs = call.inputs();
  if (inputs[0].rank() == 2) {
    const Names names = transformed(inputs, &Tensor::plain);
    return tensor_of(call.draft, call.draft.add("Gemm", names, {{"transB", int64_t{1}}}),
                     call.output_shape());
  }
  const Tensor x = inputs[0].rank() == 1 ? reshape(inputs[0], {1, inputs[0].size(0)}) : inputs[0];
  const Tensor y = reshape(matmul(x, transposed(inputs[1])), call.output_shape());
  return inputs.size() > 2 ? y + inputs[2] : y;
}

Tensor matmul_row(Call& call) {
  Tensor a = call.input(0);
  Tensor b = call.input(1);
  if (call.flag("transpose_a") && a.rank() > 1) a = transposed(a);
  if (call.flag("transpose_b") && b.rank() > 1) b = transposed(b);
  if (a.rank() == 1) a = reshape(a, {1, a.size(0)});
  if (b.rank() == 1) b = reshape(b, {b.size(0), 1});
  return reshape(matmul(a, b), call.output_shape());
}

/// No axes stand for all.
Tensor reduction(Call& call, const char* op, const Integers& axes) {
  const Tensor x = call.input(0);
  return reshape(reduce(op, x, axes.empty() ? plain_order(x.rank()) : axes), call.output_shape());
}

Tensor reduction(Call& call, const char* op) {
  return reduction(call, op, call.integers("axes"));
}

Tensor global_average_pool_row(Call& call) {
  const Order all = plain_order(call.input(0).rank());
  return reduction(call, "ReduceMean", {all.begin() + 1, all.end() - 1});
}

Tensor sum_to_row(Call& call) {
  const Tensor x = call.input(0);
  Shape kept = call.output_shape();
  kept.insert(kept.begin(), x.rank() - kept.size(), 1);
  const Integers axes =
      filtered(plain_order(x.rank()), [&](int64_t axis) { return kept[axis] < x.size(axis); });
  return axes.empty() ? reshape(x, call.output_shape()) : reduction(call, "ReduceSum", axes);
}

Tensor softmax(Call& call, const char* op) {
  return along(op, call.input(0), call.integer("axis", -1));
}

Tensor discount_padding_row(Call& call) {
  const Tensor tokens = cast(call.input(1), Type::f32);
  const Tensor is_held = map("LessOrEqual", {scalar(call.draft, 0), tokens});
  const Tensor share = reduce("ReduceMean", cast(is_held, Type::f32), {1});
  const Tensor zero = scalar(call.draft, 0);
  return map("Where", {cast(share, Type::boolean), call.input(0) / share, zero});
}

/// Only a PyTorch module has this in inference, and it reads only each row's loss.
Tensor cross_entropy_row(Call& call) {
  const Tensors inputs = call.inputs();
  const int64_t rows = call.output_shape()[0];
  const int64_t classes = inputs[0].size(-1);
  const float smoothing = call.real("label_smoothing");
  const Tensor labels = cast(reshape(inputs[1], {rows, 1}), Type::i64);
  const Tensor is_label = map("Equal", {labels, indices(call.draft, plain_order(classes))});
  Tensor targets =
      cast(is_label, Type::f32) * (1 - smoothing) + smoothing / static_cast<float>(classes);
  if (inputs.size() > 2) targets = targets * inputs[2];
  const Tensor zero = scalar(call.draft, 0);
  const Tensor logs = along("LogSoftmax", reshape(inputs[0], {rows, classes}), 1);
  // A class that has no share of the target may have a logit of -inf.
  const Tensor terms = map("Where", {cast(targets, Type::boolean), targets * logs, zero});
  const Tensor is_padding = map("Less", {cast(labels, Type::f32), zero});
  return map("Where", {is_padding, zero, map("Neg", {reduce("ReduceSum", terms, {1})})});
}

}  // namespace

Rows product_rows() {
  return {{"dense", dense_row},
          {"matmul", matmul_row},
          {"sum", [](Call& call) { return reduction(call, "ReduceSum"); }},
          {"mean", [](Call& call) { return reduction(call, "ReduceMean"); }},
          {"amax", [](Call& call) { return reduction(call, "ReduceMax"); }},
          {"amin", [](Call& call) { return reduction(call, "ReduceMin"); }},
          {"sum_to", sum_to_row},
          {"global_average_pool", global_average_pool_row},
          {"softmax", [](Call& call) { return softmax(call, "Softmax"); }},
          {"probabilities", [](Call& call) { return softmax(call, "Softmax"); }},
          {"log_softmax", [](Call& call) { return softmax(call, "LogSoftmax"); }},
          {"cross_entropy", cross_entropy_row},
          {"discount_padding", discount_padding_row}};
}

}  // namespace convoy::onnx
