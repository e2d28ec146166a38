// Checking the axes, shapes and types that general tensor ops are given.
// What does not suit gets an InputError.
#pragma once

#include "convoy/ops/tensor.h"
#include "strided_view.h"

namespace convoy::ops {

/// Whether there is an axis, and each has a positive extent.
bool is_tensor_shape(const Shape& shape);

/// The axis as counted from the start.
size_t axis_in(const Shape& shape, int64_t axis);

/// For each axis of the shape, whether it is among `axes`. None may be named twice.
std::vector<bool> marked_axes(const AxisList& axes, const Shape& shape);

void require_expands(const Shape& from, const Shape& to);

/// Copies take elements of two or four bytes.
void require_movable(const TensorType& type);
void require_floats(const TensorType& type, const std::string& op);

/// Every `step`th position of a part of one axis.
struct AxisSlice {
  int64_t axis;
  Range part;
  int64_t step = 1;

  Attributes attributes() const;
  Shape shape_in(const Shape& whole) const;
  /// As ViewOp::view_of().
  std::optional<StridedView> view_in(const StridedView& whole, const Shape& shape) const;
};

}  // namespace convoy::ops
