// PyTorch's tensors while a graph is imported, and the few primitives in which all its ops are
// written. A primitive computes at once if all its inputs are constants, and else appends ordinary
// ops to the program. So an op that is written here is also folded.
//
// Shapes and axes are PyTorch's: a shape may be empty, and a negative axis counts from the end.
// Everything throws InputError with only the cause, and the importer adds the place.
#pragma once

#include "convoy/base/axis_permutation.h"
#include "convoy/model/builder.h"
#include "convoy/ops/elementwise.h"
#include "convoy/pt2/archive.h"

namespace convoy::aten {

using ops::AxisList;
using pt2::Scalar;

/// The order in which a program's value holds a tensor's axes: its axis i is the tensor's order[i].
using Order = AxisPermutation;
/// 0, 2, 3, ..., 1. It is also the order of a filter.
Order channels_last(size_t rank);

/// An immutable tensor: a constant, a variable, or what a program computes. Copies are cheap.
class Tensor {
 public:
  /// A constant of no axes. As in PyTorch, it adopts the other operand's type within its kind.
  Tensor(double number, Scalar scalar = Scalar::real);
  /// A constant. `values` are in the order of a contiguous tensor.
  Tensor(Shape shape, std::vector<double> values, Scalar scalar = Scalar::real);
  /// A program's value, which holds a tensor of `shape` in `order`. Its own shape may differ by a
  /// reshape. An int32 value gives integers, and a float may hold any kind.
  Tensor(Builder& builder, ValueId value, Shape shape, Order order, Scalar scalar = Scalar::real);

  const Shape& shape() const;
  size_t rank() const { return shape().size(); }
  int64_t size(int64_t axis) const { return shape()[this->axis(axis)]; }
  int64_t elements() const;
  /// Checks an axis, and counts it from the front.
  size_t axis(int64_t axis) const;
  Scalar scalar() const;

  bool is_constant() const;
  /// A constant's elements, in the order of a contiguous tensor.
  const std::vector<double>& values() const;

  /// The order in which value() takes no copy.
  Order order() const;
  /// The tensor as floats, with its axes in that order. One without axes has the shape [1]. Asking
  /// twice appends nothing more.
  ValueId value(Builder& builder, const Order& order) const;
  ValueId value(Builder& builder) const { return value(builder, plain_order(rank())); }
  /// Likewise as int32, in the plain order.
  ValueId indices(Builder& builder) const;

  /// The state_dict's name of the parameter or buffer that it is, unchanged. Else empty.
  const std::string& name() const;

  struct Parts;
  explicit Tensor(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}
  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

using Tensors = std::vector<Tensor>;

/// A constant that takes the memory of one element, whatever its shape.
Tensor full(const Shape& shape, double value, Scalar scalar = Scalar::real);

// Moving elements. A permutation appends nothing, and the others keep their input's order where
// they can. They take tensors without elements too.

/// One extent may be -1.
Tensor reshape(const Tensor& x, Shape shape);
/// Puts axes of extent 1 before x's, until there are at least so many.
Tensor with_rank(const Tensor& x, size_t rank);
Tensor permute(const Tensor& x, const AxisList& order);
Tensor expand(const Tensor& x, const Shape& shape);
/// `part` must lie within the axis.
Tensor slice(const Tensor& x, int64_t axis, Range part, int64_t step = 1);
/// Returns `whole` with `items` in place of such a slice.
Tensor with_slice(const Tensor& whole, const Tensor& items, int64_t axis, Range part, int64_t step);
/// Adds so many zeros at the two ends of an axis.
Tensor pad(const Tensor& x, int64_t axis, int64_t before, int64_t after);
Tensor concat(const Tensors& parts, int64_t axis);
/// The axes of `indices` replace the axis. Negative indices count from its end.
Tensor index_select(const Tensor& x, int64_t axis, const Tensor& indices);
Tensor gather(const Tensor& x, int64_t axis, const Tensor& indices);

// Functions of single elements, which broadcast.

/// The shape that they give.
Shape broadcast_shape(const Tensors& tensors);
/// Applies an op of ops/elementwise.h. Constant operands of one element become part of the op.
Tensor map(const OpPtr& op, const Tensors& operands, Scalar result = Scalar::real);
/// These three promote their operands' kinds, and a quotient is real.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor compare(ops::Relation relation, const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
/// Converts as Tensor.to() does: towards zero for integers, and by != 0 for booleans.
Tensor to(const Tensor& x, Scalar scalar);
Tensor detach(const Tensor& x);

// Sums.

enum class Reduction { sum, mean, amax, amin };
/// Takes all axes if `axes` is empty.
Tensor reduce(Reduction reduction, const Tensor& x, const AxisList& axes, bool keeps_axes = false);
/// As torch.matmul. With `in_fp32`, mixed precision does not round it.
Tensor matmul(const Tensor& a, const Tensor& b, bool in_fp32 = false);

}  // namespace convoy::aten
