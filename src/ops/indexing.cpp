// index_select and gather, and the conversion of floats to their indices.
#include "convoy/kernels/indexing.h"

#include "axes.h"
#include "convoy/base/error.h"
#include "convoy/ops/elementwise.h"
#include "convoy/ops/positions.h"
#include "convoy/ops/storage.h"
#include "gradient_op.h"
#include "shapes.h"
#include "strided_copy.h"

namespace convoy::ops {
namespace {

/// The indices are the second input of the op, and of its gradient.
kernels::AxisIndices indices_of(const Lowering& at, const AxisView& x, const TensorType& y,
                                bool is_per_element) {
  return {at.input<int32_t>(1), x.extent, y.elements() / (x.outer * x.inner), x.inner,
          is_per_element};
}

/// (dy, indices) -> dx in fp32, which is the gradient of taking.
void emit_scatter(Lowering& at, size_t axis, bool is_per_element, Collision collision) {
  // Each band reads all indices again, which pays only where it fills an idle GPU.
  const int64_t wanted_threads = at.device().runs_ahead ? 1 << 18 : 1;
  const AxisView x(at.output_type(), axis);
  const int64_t band_size = ceil_div(x.extent, ceil_div(wanted_threads, x.outer * x.inner));
  const int64_t bands = ceil_div(x.extent, band_size);
  const kernels::AxisIndices chosen = indices_of(at, x, at.input_type(0), is_per_element);
  emit_zeros(at, at.output_type(), at.output<void>());
  with_storage(at.input_type(0).dtype, [&]<class T>(T) {
    at.map(kernels::AddAlongAxis<T>{chosen, at.input<T>(0), at.output(), bands, band_size,
                                    collision == Collision::keep_last},
           x.outer * bands, x.inner, ceil_div(chosen.places, bands));
  });
}

class Scatter : public Op {
 public:
  Scatter(int64_t axis, int64_t extent, Collision collision)
      : axis_(axis), extent_(extent), collision_(collision) {}
  std::string name() const override {
    return collision_ == Collision::add ? "scatter_add" : "scatter";
  }
  Attributes attributes() const override { return {{"axis", axis_}}; }
  OpTraits traits() const override { return {.half_inputs = {0}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    require_floats(inputs[0], name());
    Shape y = inputs[0].shape;
    const size_t axis = axis_in(y, axis_);
    ensure(inputs[1].dtype == DType::i32 &&
               (inputs[1].shape == y || inputs[1].shape == Shape{y[axis]}),
           "each element that is scattered has an index");
    y[axis] = extent_;
    return {{y}};
  }

  void lower(Lowering& at) const override {
    const Shape& x = at.input_type(0).shape;
    emit_scatter(at, axis_in(x, axis_), at.input_type(1).shape == x, collision_);
  }

  void differentiate(Backward& backward) const override {
    const bool is_per_element = backward.input_type(1).shape == backward.input_type(0).shape;
    backward.give(0, is_per_element ? gather(axis_) : index_select(axis_),
                  {backward.gradient(), backward.input(1)});
  }

 private:
  int64_t axis_;
  int64_t extent_;
  Collision collision_;
};

class Take : public Op {
 public:
  Take(int64_t axis, bool is_per_element) : axis_(axis), is_per_element_(is_per_element) {}
  std::string name() const override { return is_per_element_ ? "gather" : "index_select"; }
  Attributes attributes() const override { return {{"axis", axis_}}; }
  OpTraits traits() const override { return {.half_inputs = {0}, .half_outputs = {0}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const Shape& indices = inputs[1].shape;
    require_movable(inputs[0]);
    if (inputs[1].dtype != DType::i32) {
      throw InputError("{} was given indices of {}; convert them to int32", name(),
                       name_of(inputs[1].dtype));
    }
    Shape y = inputs[0].shape;
    const size_t axis = axis_in(y, axis_);
    if (!is_per_element_) {
      y.insert(y.erase(y.begin() + static_cast<int64_t>(axis)), indices.begin(), indices.end());
      return {{y, inputs[0].dtype}};
    }
    if (indices.size() == y.size()) y[axis] = indices[axis];
    if (y == indices) return {{y, inputs[0].dtype}};
    throw InputError(
        "cannot gather from {} with indices of {}; all sizes but that of axis {} must match, so "
        "slice or expand one of them",
        format_shape(inputs[0].shape), format_shape(indices), axis_);
  }

  void lower(Lowering& at) const override {
    const AxisView x(at.input_type(0), axis_in(at.input_type(0).shape, axis_));
    const kernels::AxisIndices chosen = indices_of(at, x, at.output_type(), is_per_element_);
    const auto take = [&]<class Word>(Word) {
      at.map(kernels::TakeAlongAxis<Word>{chosen, at.input<Word>(0), at.output<Word>()},
             x.outer * chosen.places, x.inner);
    };
    if (size_of(at.output_type().dtype) == 2) return take(uint16_t{});
    take(float{});
  }

  void differentiate(Backward& backward) const override {
    const TensorType x = backward.input_type(0);
    const auto lower = [axis = axis_in(x.shape, axis_),
                        is_per_element = is_per_element_](Lowering& at) {
      emit_scatter(at, axis, is_per_element, Collision::add);
    };
    backward.give(0, gradient_op(name() + "_gradient", {x}, {.half_inputs = {0}}, lower),
                  {backward.gradient(), backward.input(1)});
  }

 private:
  int64_t axis_;
  bool is_per_element_;
};

class ToInt32 : public Op {
 public:
  std::string name() const override { return "to_int32"; }
  OpTraits traits() const override { return {.stops_gradient = true}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    require_floats(inputs[0], name());
    return {{inputs[0].shape, DType::i32}};
  }

  void lower(Lowering& at) const override {
    at.map(kernels::ToInt32{at.input(0), at.output<int32_t>()}, 1, at.output_type().elements());
  }
};

}  // namespace

OpPtr to_int32() {
  return std::make_shared<ToInt32>();
}

OpPtr index_select(int64_t axis) {
  return std::make_shared<Take>(axis, false);
}

OpPtr scatter(int64_t axis, int64_t extent, Collision collision) {
  return std::make_shared<Scatter>(axis, extent, collision);
}

OpPtr gather(int64_t axis) {
  return std::make_shared<Take>(axis, true);
}

}  // namespace convoy::ops
