// Softmax and log_softmax on any axis.
#include "convoy/kernels/softmax.h"

#include "axes.h"
#include "convoy/ops/reduce.h"
#include "gradient_op.h"
#include "strided_copy.h"

namespace convoy::ops {
namespace {

constexpr int64_t exponential_work = 4;

/// A node's tensors, all of one shape, as matrices whose rows run along one axis. Unless that is
/// how they lie, the matrices are copies in the workspace.
class AxisAsRows {
 public:
  AxisAsRows(Lowering& at, size_t axis)
      : at_(at), turned_(StridedView::dense(at.output_type().shape).with_last(axis)) {
    shape.length = at.output_type().shape[axis];
    shape.outer = at.output_type().elements() / shape.length;
    result = at.output<void>();
    if (!turned_.is_contiguous()) result = at.take_bytes(at.output_type().bytes());
  }

  template <class T>
  const T* input(size_t i) {
    if (turned_.is_contiguous()) return at_.input<T>(i);
    const TensorType& type = at_.input_type(i);
    void* copy = at_.take_bytes(type.bytes());
    emit_copy(at_, type.dtype, at_.input<void>(i), turned_, copy, StridedView::dense(type.shape));
    return static_cast<const T*>(copy);
  }

  /// Call it once `result` has been written.
  void deliver() {
    if (turned_.is_contiguous()) return;
    const TensorType& y = at_.output_type();
    emit_copy(at_, y.dtype, result, turned_.inverted(y.shape).value(), at_.output<void>(),
              StridedView::dense(y.shape));
  }

  ReducedShape shape;
  void* result;

 private:
  Lowering& at_;
  StridedView turned_;
};

/// (dy, y) -> dx.
template <class T>
void emit_softmax_gradient(Lowering& at, size_t axis, bool is_log) {
  AxisAsRows rows(at, axis);
  const T* dy = rows.input<T>(0);
  const T* y = rows.input<T>(1);
  float* sums = at.take_floats(rows.shape.outer);
  if (is_log) {
    sum(at, dy, rows.shape, sums);
  } else {
    reduce(at, kernels::SoftmaxGradientSums<T>{dy, y, sums}, rows.shape);
  }
  at.map(kernels::SoftmaxRowsGradient<T>{dy, y, sums, static_cast<T*>(rows.result),
                                         rows.shape.length, is_log},
         rows.shape.outer, rows.shape.length);
  rows.deliver();
}

class Softmax : public Op {
 public:
  Softmax(int64_t axis, bool is_log) : axis_(axis), is_log_(is_log) {}
  std::string name() const override { return is_log_ ? "log_softmax" : "softmax"; }
  Attributes attributes() const override { return {{"axis", axis_}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    require_floats(inputs[0], name());
    axis_in(inputs[0].shape, axis_);
    return {{inputs[0].shape, is_log_ ? DType::f32 : inputs[0].dtype}};
  }

  OpTraits traits() const override {
    OpTraits own{.overwrites = {0}, .half_inputs = {0}, .bounds_output = !is_log_};
    if (!is_log_) own.half_outputs = {0};
    return own;
  }

  void lower(Lowering& at) const override {
    AxisAsRows rows(at, axis_in(at.output_type().shape, axis_));
    auto* scales = reinterpret_cast<kernels::SoftmaxScale*>(
        at.take_bytes(checked_mul(rows.shape.outer, sizeof(kernels::SoftmaxScale))));
    with_storage(at.input_type(0).dtype, [&]<class T>(T) {
      const T* x = rows.input<T>(0);
      reduce(at, kernels::SoftmaxScales<T>{x, scales}, rows.shape, exponential_work);
      at.map(kernels::SoftmaxRows<T>{x, scales, is_log_ ? nullptr : static_cast<T*>(rows.result),
                                     is_log_ ? static_cast<float*>(rows.result) : nullptr,
                                     rows.shape.length},
             rows.shape.outer, rows.shape.length, exponential_work);
    });
    rows.deliver();
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    const auto lower = [axis = axis_in(x.shape, axis_), is_log = is_log_](Lowering& at) {
      with_storage(at.output_type().dtype,
                   [&]<class T>(T) { emit_softmax_gradient<T>(at, axis, is_log); });
    };
    const OpTraits in_any_type{.overwrites = {0}, .half_inputs = {0, 1}, .half_outputs = {0}};
    backward.give(0,
                  gradient_op(name() + "_gradient", {x},
                              is_log_ ? OpTraits{.overwrites = {0}} : in_any_type, lower),
                  {backward.gradient(), backward.output()});
  }

 private:
  int64_t axis_;
  bool is_log_;
};

}  // namespace

OpPtr softmax(int64_t axis) {
  return std::make_shared<Softmax>(axis, false);
}

OpPtr log_softmax(int64_t axis) {
  return std::make_shared<Softmax>(axis, true);
}

}  // namespace convoy::ops
