// A program's values while it is translated, and the primitives in which the rows are written.
//
// Programs are channels-last, and ONNX's convolutions are channels-first. So each value keeps the
// order in which ONNX holds its axes, and is transposed only where a reader needs another. Shapes
// and axes here are always the program's, and a negative axis counts from the end.
#pragma once

#include "convoy/base/axis_permutation.h"
#include "convoy/base/lists.h"
#include "draft.h"

namespace convoy::onnx {

/// Axis i of what ONNX holds is the tensor's axis order[i].
using Order = AxisPermutation;
/// 0, last, 1, 2 and so on.
Order channels_first(size_t rank);

/// values[order[i]] for each i.
Integers permuted(const Integers& values, const Order& order);

struct Tensor {
  Draft* draft = nullptr;
  std::string name;
  Shape held;  ///< The shape in ONNX, which differs from permuted(shape, order) by a reshape.
  Shape shape;
  Order order;
  Type type = Type::f32;

  size_t rank() const { return shape.size(); }
  /// Counts an axis from the front.
  int64_t axis(int64_t number) const { return number < 0 ? number + std::ssize(shape) : number; }
  int64_t size(int64_t number) const { return shape.at(axis(number)); }
  /// Where `order` has an axis.
  int64_t place_of(int64_t number) const;

  /// The name of a value of the shape permuted(shape, wanted).
  std::string in(const Order& wanted) const;
  std::string plain() const { return in(plain_order(rank())); }
  /// A tensor of this type, which `result` holds in this tensor's order.
  Tensor like(std::string result, const Shape& result_shape) const;
};

using Tensors = std::vector<Tensor>;

/// The tensor that the value `name` holds in that order, by default the plain one.
Tensor tensor_of(Draft& draft, std::string name, const Shape& shape, Order order = {});
/// It has no axes.
Tensor scalar(Draft& draft, float value);
Tensor floats(Draft& draft, const Shape& shape, const std::vector<float>& values);
Tensor indices(Draft& draft, const Integers& values);
/// Takes the memory of one element in the file.
Tensor full(Draft& draft, const Shape& shape, float value);

// Moving elements. A permutation adds no node, and the others keep the order where they can.

Tensor permute(const Tensor& x, const Integers& axes);
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor expand(const Tensor& x, const Shape& shape);
Tensor slice(const Tensor& x, int64_t axis, Range part, int64_t step = 1);
/// Adds so many positions of `value` at the two ends of an axis.
Tensor pad(const Tensor& x, int64_t axis, int64_t before, int64_t after, float value = 0);
Tensor concat(const Tensors& parts, int64_t axis);
/// The axes of `places`, which must lie inside the axis, replace that.
Tensor take(const Tensor& x, int64_t axis, const Tensor& places);

/// Applies an elementwise op of ONNX, which broadcasts. The result has the last operand's type,
/// or is boolean if the op is a comparison.
Tensor map(const std::string& op, const Tensors& operands, const Attributes& attributes = {});
Tensor cast(const Tensor& x, Type type);
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, float b);
Tensor operator*(const Tensor& a, float b);

/// Applies an op that has the attribute `axis`, and keeps the shape.
Tensor along(const std::string& op, const Tensor& x, int64_t axis);
/// `op` is ReduceSum, ReduceMean, ReduceMax or ReduceMin. The axes stay, with the extent 1.
Tensor reduce(const std::string& op, const Tensor& x, const Integers& axes);
/// Both have at least two axes, and the others broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);
/// Swaps the last two axes.
Tensor transposed(const Tensor& x);

}  // namespace convoy::onnx
