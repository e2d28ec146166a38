// Functions of tensors that several rows share. All are composed of the primitives in tensor.h, or
// fold constants as those do. They have PyTorch's names, meanings and gradients.
#pragma once

#include "call.h"

namespace convoy::aten {

// Reading a node, and writing the table.

/// An integer argument that counts something, and so must be at least 1.
int64_t positive_integer(const Call& call, std::string_view name,
                         std::optional<int64_t> fallback = {});

/// Gives ops further names. Each pair has the new name, and then that of a row among `rows`.
Rows with_aliases(Rows rows, const std::vector<std::pair<std::string, std::string>>& aliases);

// Constants.

/// A number that leaves integers as integers.
Tensor whole(int64_t number);
/// 0, 1, 2 and so on.
Tensor iota(int64_t count);
/// The positions along one of x's axes, in a shape that broadcasts to x's.
Tensor positions_along(const Tensor& x, int64_t axis);
/// For each axis, the positions at which a mask is set. It must be a constant.
Tensors nonzero(const Tensor& mask);

// Shapes.

/// Adds an axis of extent 1, which becomes the result's `axis`.
Tensor unsqueeze(const Tensor& x, int64_t axis);
/// Drops axes of extent 1.
Tensor squeeze(const Tensor& x, const AxisList& axes);
Tensor flatten(const Tensor& x, int64_t first = 0, int64_t last = -1);
Tensor unflatten(const Tensor& x, int64_t axis, const Shape& extents);
Tensor transpose(const Tensor& x, int64_t a, int64_t b);
Tensor move_axes(const Tensor& x, const AxisList& from, const AxisList& to);
/// One position, without the axis. A negative index counts from the end.
Tensor select(const Tensor& x, int64_t axis, int64_t index);
/// x[begin:end] along an axis, by Python's rules.
Range clipped(int64_t begin, int64_t end, int64_t extent);
Tensor diagonal(const Tensor& x, int64_t offset, int64_t a, int64_t b);

// Functions of single elements. Those that PyTorch's autocast keeps in fp32 stay so here too.

/// The same numbers, with which mixed precision then computes in fp32.
Tensor widened(const Tensor& x);
/// a - b, in fp32.
Tensor gap_between(const Tensor& a, const Tensor& b);
/// x times a number. A factor of 1 appends nothing.
Tensor scaled(const Tensor& x, double factor);
Tensor operator-(const Tensor& x);
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor equal(const Tensor& a, const Tensor& b);
Tensor not_equal(const Tensor& a, const Tensor& b);
/// These two take booleans.
Tensor both(const Tensor& a, const Tensor& b);
Tensor either(const Tensor& a, const Tensor& b);
Tensor is_nan(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor floor(const Tensor& x);
/// Ties go to the even number.
Tensor nearest_whole(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor pow(const Tensor& x, double exponent);
Tensor clamp_min(const Tensor& x, double low);
/// x, but no gradient passes where it is 0. So a root's infinite slope there spoils nothing.
Tensor stopped_at_zero(const Tensor& x);
/// a * log(b), which is 0 where a is.
Tensor xlogy(const Tensor& a, const Tensor& b);
Tensor logaddexp(const Tensor& a, const Tensor& b);

// Functions along axes. An empty list stands for all axes.

Tensor sum(const Tensor& x, const AxisList& axes = {}, bool keeps_axes = false);
Tensor mean(const Tensor& x, const AxisList& axes = {}, bool keeps_axes = false);
/// Its gradient is 0 where it is.
Tensor vector_norm(const Tensor& x, double order, const AxisList& axes, bool keeps_axes = false);
Tensor softmax(Builder& builder, const Tensor& x, int64_t axis);
Tensor log_softmax(Builder& builder, const Tensor& x, int64_t axis);
/// Equals keep their order.
Tensor argsort(Builder& builder, const Tensor& x, int64_t axis, bool descends);

}  // namespace convoy::aten
