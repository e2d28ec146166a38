// Ops whose result is a strided view of their input.
#pragma once

#include "convoy/graph/op.h"
#include "strided_view.h"

namespace convoy::ops {

/// On its own it copies. fuse_views() composes chains of them, and the planner spares the copy of
/// those that have OpTraits::view_start.
class ViewOp : public Op {
 public:
  /// Throws InputError if x does not suit.
  virtual Shape output_shape(const Shape& x) const = 0;

  /// Given where the elements of an input of this shape lie, returns where the result's do, or
  /// nothing if strides cannot say that. They always can for a dense input. Only the order of each
  /// view's elements counts, and not how they are grouped into axes.
  virtual std::optional<StridedView> view_of(const StridedView& x, const Shape& shape) const = 0;

  TensorTypes output_types(const TensorTypes& inputs) const final;
  OpTraits traits() const override { return {.half_inputs = {0}, .half_outputs = {0}}; }
  void lower(Lowering& at) const final;
};

/// (x) -> a view of x's elements, in this shape. It has no gradient.
OpPtr as_strided(const StridedView& view, const Shape& shape);

}  // namespace convoy::ops
