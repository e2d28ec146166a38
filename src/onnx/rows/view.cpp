// Ops that only move elements.
#include "call.h"

namespace convoy::onnx {
namespace {

Tensor flatten_row(Call& call) {
  const Tensor x = call.input(0);
  return reshape(permute(x, channels_first(x.rank())), call.output_shape());
}

Tensor unflatten_row(Call& call) {
  const Shape& shape = call.output_shape();
  const Shape first = permuted(shape, channels_first(shape.size()));
  Order to_last = plain_order(shape.size());
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  return permute(reshape(call.input(0), first), to_last);
}

Tensor broadcast_row(Call& call) {
  const Tensor x = call.input(0);
  Shape ones(call.output_shape().size(), 1);
  ones.front() = x.size(0);
  ones.back() = x.size(1);
  const Tensor y = reshape(x, ones);
  // A convolution is the likely reader.
  const Order order = ones.size() > 3 ? channels_first(ones.size()) : y.order;
  return expand(tensor_of(call.draft, y.in(order), ones, order), call.output_shape());
}

Tensor slice_row(Call& call) {
  const Tensor x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis"));
  const int64_t first = call.integer("first");
  const int64_t step = call.integer("step", 1);
  return slice(x, axis, {first, first + (call.output_shape()[axis] - 1) * step + 1}, step);
}

Tensor select_row(Call& call) {
  const Tensor x = call.input(0);
  const int64_t axis = call.integer("axis");
  const int64_t index = call.integer("index");
  const int64_t first = index < 0 ? index + x.size(axis) : index;
  return reshape(slice(x, axis, {first, first + 1}), call.output_shape());
}

Tensor pad_row(Call& call) {
  const Tensor x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis"));
  const int64_t first = call.integer("first");
  const int64_t step = call.integer("step", 1);
  const int64_t count = x.size(axis);
  const int64_t extent = call.output_shape()[axis];
  if (step == 1) return pad(x, axis, first, extent - first - count);
  Integers sources(extent, count);  // The gaps read one added zero.
  for (int64_t i = 0; i < count; ++i) sources[first + i * step] = i;
  return take(pad(x, axis, 0, 1), axis, indices(call.draft, sources));
}

Tensor circular_pad_row(Call& call) {
  Tensor x = call.input(0);
  const Integers before = call.integers("before");
  const Integers after = call.integers("after");
  for (int64_t i = 0; i < std::ssize(before); ++i) {
    const int64_t extent = x.size(i + 1);
    Tensors parts;
    for (int64_t at = -before[i]; at < extent + after[i]; at += parts.back().size(i + 1)) {
      const int64_t first = (at % extent + extent) % extent;
      parts.push_back(slice(x, i + 1, {first, std::min(extent, first + extent + after[i] - at)}));
    }
    x = concat(parts, i + 1);
  }
  return x;
}

}  // namespace

Rows view_rows() {
  return {{"reshape", [](Call& call) { return reshape(call.input(0), call.output_shape()); }},
          {"permute", [](Call& call) { return permute(call.input(0), call.integers("order")); }},
          {"expand", [](Call& call) { return expand(call.input(0), call.output_shape()); }},
          {"concat", [](Call& call) { return concat(call.inputs(), call.integer("axis", -1)); }},
          {"join_tiles", [](Call& call) { return concat(call.inputs(), -1); }},
          {"flatten", flatten_row},
          {"unflatten", unflatten_row},
          {"broadcast", broadcast_row},
          {"slice", slice_row},
          {"select", select_row},
          {"pad", pad_row},
          {"circular_pad", circular_pad_row}};
}

}  // namespace convoy::onnx
