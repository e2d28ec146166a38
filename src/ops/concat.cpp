// Ops that write their inputs to slices of their result.
#include <numeric>

#include "axes.h"
#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/storage.h"
#include "fusion.h"
#include "shapes.h"
#include "strided_copy.h"

namespace convoy::ops {
namespace {

void emit_into_slice(Lowering& at, const void* x, const AxisSlice& slice) {
  const TensorType& y = at.output_type();
  emit_copy(at, y.dtype, x, StridedView::dense(slice.shape_in(y.shape)), at.output<void>(),
            slice.view_in(StridedView::dense(y.shape), y.shape).value());
}

class Pad : public Op {
 public:
  Pad(const AxisSlice& slice, int64_t extent) : slice_(slice), extent_(extent) {}
  std::string name() const override { return "pad"; }
  const AxisSlice& place() const { return slice_; }
  Attributes attributes() const override { return slice_.attributes(); }
  OpTraits traits() const override { return {.half_inputs = {0}, .half_outputs = {0}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    require_movable(y);
    y.shape[axis_in(y.shape, slice_.axis)] = extent_;
    if (slice_.shape_in(y.shape) == inputs[0].shape) return {y};
    throw InputError("cannot pad {}, since its place among the zeros is {}; the two must match",
                     format_shape(inputs[0].shape), format_shape(slice_.shape_in(y.shape)));
  }

  void lower(Lowering& at) const override {
    emit_zeros(at, at.output_type(), at.output<void>());
    emit_into_slice(at, at.input<void>(0), slice_);
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, slice(slice_.axis, slice_.part, slice_.step), {backward.gradient()});
  }

 private:
  AxisSlice slice_;
  int64_t extent_;
};

class Concat : public Op {
 public:
  explicit Concat(int64_t axis) : axis_(axis) {}
  std::string name() const override { return "concat"; }

  Attributes attributes() const override {
    return axis_ == -1 ? Attributes() : Attributes{{"axis", axis_}};
  }

  /// Inputs beyond those listed come in fp32, and lower() rounds them.
  OpTraits traits() const override {
    std::vector<size_t> listed(32);
    std::iota(listed.begin(), listed.end(), 0);
    return {.half_inputs = listed, .half_outputs = {0}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs.at(0);
    require_movable(y);
    const size_t axis = axis_in(y.shape, axis_);
    for (const TensorType& x : std::span(inputs).subspan(1)) {
      TensorType suitable = y;
      if (x.shape.size() == y.shape.size()) suitable.shape[axis] = x.shape[axis];
      if (x != suitable) refuse(inputs[0], x);
      y.shape[axis] = checked_add(y.shape[axis], x.shape[axis]);
    }
    return {y};
  }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    Range part;
    for (size_t i = 0; i < at.input_count(); ++i) {
      const TensorType& x = at.input_type(i);
      part = {part.end, part.end + x.shape[axis_in(x.shape, axis_)]};
      void* elements = at.input<void>(i);
      if (x.dtype != y.dtype) {
        elements = at.take_bytes(byte_count(x.shape, y.dtype));
        emit_cast(at, at.input<void>(i), x.dtype, elements, y.dtype, x.elements());
      }
      emit_into_slice(at, elements, {axis_, part});
    }
  }

  void differentiate(Backward& backward) const override {
    Range part;
    for (size_t i = 0; i < backward.input_count(); ++i) {
      const Shape x = backward.input_type(i).shape;
      const size_t axis = axis_in(x, axis_);
      part = {part.end, part.end + x[axis]};
      backward.give(i, slice(static_cast<int64_t>(axis), part), {backward.gradient()});
    }
  }

 private:
  [[noreturn]] void refuse(const TensorType& a, const TensorType& b) const {
    if (axis_ == -1 && a.dtype == b.dtype) {
      throw InputError(
          "cannot join {} and {}; all sizes but the channels must match, so check each path's "
          "stride and padding",
          format_sample(a), format_sample(b));
    }
    throw InputError(
        "cannot join {} of {} and {} of {} along axis {}; the types and all other sizes must match",
        format_shape(a.shape), name_of(a.dtype), format_shape(b.shape), name_of(b.dtype), axis_);
  }

  int64_t axis_;
};

}  // namespace

const AxisSlice* padded_slice(const Op& op) {
  const auto* padding = dynamic_cast<const Pad*>(&op);
  return padding != nullptr ? &padding->place() : nullptr;
}

OpPtr pad(int64_t axis, Range part, int64_t extent, int64_t step) {
  return std::make_shared<Pad>(AxisSlice{axis, part, step}, extent);
}

OpPtr concat(int64_t axis) {
  return std::make_shared<Concat>(axis);
}

}  // namespace convoy::ops
