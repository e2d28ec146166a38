#include "axes.h"

#include <algorithm>

#include "convoy/base/error.h"

namespace convoy::ops {

bool is_tensor_shape(const Shape& shape) {
  return !shape.empty() && std::ranges::min(shape) > 0;
}

size_t axis_in(const Shape& shape, int64_t axis) {
  const int64_t rank = std::ssize(shape);
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  throw InputError("a tensor of {} has no axis {}; use one from {} to {}", format_shape(shape),
                   axis, -rank, rank - 1);
}

std::vector<bool> marked_axes(const AxisList& axes, const Shape& shape) {
  std::vector<bool> marked(shape.size());
  for (const int64_t axis : axes) {
    if (marked[axis_in(shape, axis)]) {
      throw InputError("axis {} of {} is named twice; name it once", axis, format_shape(shape));
    }
    marked[axis_in(shape, axis)] = true;
  }
  return marked;
}

void require_expands(const Shape& from, const Shape& to) {
  const auto suits = [](int64_t a, int64_t b) { return a == b || a == 1; };
  if (is_tensor_shape(from) && is_tensor_shape(to) && from.size() <= to.size() &&
      std::equal(from.rbegin(), from.rend(), to.rbegin(), suits)) {
    return;
  }
  throw InputError(
      "{} does not broadcast to {}; counting from the last axis, each size must be the same or 1",
      format_shape(from), format_shape(to));
}

void require_movable(const TensorType& type) {
  if (size_of(type.dtype) > 1) return;
  throw InputError("cannot rearrange a tensor of {}; convert it to float32 or int32 first",
                   name_of(type.dtype));
}

void require_floats(const TensorType& type, const std::string& op) {
  if (type.dtype == DType::f32 || is_half(type.dtype)) return;
  throw InputError("{} was given a tensor of {}; convert it to float32 first", op,
                   name_of(type.dtype));
}

Attributes AxisSlice::attributes() const {
  Attributes all{{"axis", axis}, {"first", part.begin}};
  if (step != 1) all.emplace_back("step", step);
  return all;
}

Shape AxisSlice::shape_in(const Shape& whole) const {
  Shape shape = whole;
  int64_t& extent = shape[axis_in(whole, axis)];
  if (step < 1 || part.empty() || part.begin < 0 || part.end > extent) {
    throw InputError(
        "cannot take {}:{}:{} along axis {} of {}; a slice must have a positive step, and a part "
        "of the axis that is not empty",
        part.begin, part.end, step, axis, format_shape(whole));
  }
  extent = ceil_div(part.size(), step);
  return shape;
}

std::optional<StridedView> AxisSlice::view_in(const StridedView& whole, const Shape& shape) const {
  const std::optional<StridedView> given = whole.reshaped(shape);
  return given ? given->sliced(axis_in(shape, axis), part, step) : std::nullopt;
}

}  // namespace convoy::ops
