// General operations on tensors of any rank, with the names and meanings that PyTorch gives them.
//
// A negative axis counts from the end. Where PyTorch gives a scalar, the shape is [1]. The ops that
// only move elements take float32, int32 and both 16-bit types.
#pragma once

#include "convoy/graph/program.h"

namespace convoy::ops {

using AxisList = std::vector<int64_t>;

/// (x) -> the same elements in the same order, in another shape.
OpPtr reshape(const Shape& shape);
/// (x) -> y, whose axis i is x's axis order[i].
OpPtr permute(const AxisList& order);
/// (x) -> x, repeated along its axes of extent 1 and along new leading ones. It is NumPy's
/// broadcast_to.
OpPtr expand(const Shape& shape);
/// (x) -> every `step`th position of a part of one axis.
OpPtr slice(int64_t axis, Range part, int64_t step = 1);
/// (x) -> one position of an axis, without that axis. A negative `index` counts from the end.
OpPtr select(int64_t axis, int64_t index);
/// (x) -> x as that slice of an axis of `extent`, among zeros.
OpPtr pad(int64_t axis, Range part, int64_t extent, int64_t step = 1);
/// (xs...) -> the inputs joined along an axis, by default the channels.
OpPtr concat(int64_t axis = -1);

// Reductions take all axes if `axes` is empty. Their results are fp32, whatever x is stored in.

OpPtr sum(const AxisList& axes, bool keeps_axes = false);
OpPtr mean(const AxisList& axes, bool keeps_axes = false);
/// These pass on a NaN, and share the gradient evenly among the elements that tie.
OpPtr amax(const AxisList& axes, bool keeps_axes = false);
OpPtr amin(const AxisList& axes, bool keeps_axes = false);
/// (x) -> x summed down to a shape that expands to x's. It is the gradient of broadcasting.
OpPtr sum_to(const Shape& shape);

/// (a[..., m, k], b[..., k, n]) -> [..., m, n], where the leading axes broadcast. A transposed
/// factor has its last two axes the other way round. A vector is a row as a, and a column as b, and
/// leaves no axis in the result.
OpPtr matmul(bool transposes_a = false, bool transposes_b = false);
/// Likewise, but mixed precision leaves it and its gradients in fp32.
OpPtr matmul_in_fp32(bool transposes_a = false, bool transposes_b = false);

OpPtr softmax(int64_t axis);
/// Its result is fp32, whatever x is stored in.
OpPtr log_softmax(int64_t axis);

// Indices are int32. One that lies outside the axis, as padding does, reads zero.

/// (x, indices) -> x at those positions of an axis, which the axes of `indices` replace.
OpPtr index_select(int64_t axis);
/// (x, indices) -> y, where y[i, j, k] = x[i, indices[i, j, k], k] for axis 1. The two differ in
/// shape along that axis alone.
OpPtr gather(int64_t axis);

/// Makes each chain of reshape, permute, expand, slice and select into one copy or none, and lets
/// matmul read and write through such chains by its strides. Call it after differentiation.
void fuse_views(Program& program);

}  // namespace convoy::ops
