// The ops that show their input's elements in another arrangement.
#include <fmt/ranges.h>

#include "axes.h"
#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/ops.h"
#include "strided_copy.h"
#include "view_op.h"

namespace convoy::ops {
namespace {

using MaybeView = std::optional<StridedView>;

/// Swaps the last two axes of x, seen as [samples, a, b].
MaybeView transposed_samples(const StridedView& x, const Shape& shape) {
  const MaybeView matrices = x.reshaped(shape);
  return matrices ? MaybeView(matrices->transposed()) : std::nullopt;
}

/// Really reorders the features, so that whatever follows has PyTorch's weights as they are.
class Flatten : public ViewOp {
 public:
  std::string name() const override { return "flatten"; }
  Shape output_shape(const Shape& x) const override { return {x[0], element_count(x) / x[0]}; }

  MaybeView view_of(const StridedView& x, const Shape& shape) const override {
    return transposed_samples(x, {shape[0], output_shape(shape)[1] / shape.back(), shape.back()});
  }

  void differentiate(Backward& backward) const override {
    const Shape x = backward.input_type(0).shape;
    backward.give(0, unflatten({x.begin() + 1, x.end()}), {backward.gradient()});
  }
};

class Unflatten : public ViewOp {
 public:
  explicit Unflatten(Shape sample) : sample_(std::move(sample)) {}
  std::string name() const override { return "unflatten"; }

  Shape output_shape(const Shape& x) const override {
    ensure(x.size() == 2 && x[1] == element_count(sample_), "a flat vector fills its new shape");
    Shape y = sample_;
    y.insert(y.begin(), x[0]);
    return y;
  }

  MaybeView view_of(const StridedView& x, const Shape& shape) const override {
    return transposed_samples(x, {shape[0], sample_.back(), shape[1] / sample_.back()});
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, flatten(), {backward.gradient()});
  }

 private:
  Shape sample_;
};

class Reshape : public ViewOp {
 public:
  explicit Reshape(Shape shape) : shape_(std::move(shape)) {}
  std::string name() const override { return "reshape"; }

  Shape output_shape(const Shape& x) const override {
    if (is_tensor_shape(shape_) && element_count(x) == element_count(shape_)) return shape_;
    throw InputError("cannot reshape {} to {}; the sizes must be positive, and have one product",
                     format_shape(x), format_shape(shape_));
  }

  OpTraits traits() const override {
    return {.half_inputs = {0}, .half_outputs = {0}, .view_start = 0};
  }

  MaybeView view_of(const StridedView& x, const Shape& /*shape*/) const override { return x; }

  void differentiate(Backward& backward) const override {
    backward.give(0, reshape(backward.input_type(0).shape), {backward.gradient()});
  }

 private:
  Shape shape_;
};

class Permute : public ViewOp {
 public:
  explicit Permute(AxisList order) : order_(std::move(order)) {}
  std::string name() const override { return "permute"; }
  Attributes attributes() const override { return {{"order", order_}}; }

  Shape output_shape(const Shape& x) const override {
    if (order_.size() != x.size() ||
        !std::ranges::all_of(marked_axes(order_, x), std::identity())) {
      throw InputError("cannot permute {} by [{}]; name each of its axes once", format_shape(x),
                       fmt::to_string(fmt::join(order_, ", ")));
    }
    return transformed(order_, [&](int64_t axis) { return x[axis_in(x, axis)]; });
  }

  MaybeView view_of(const StridedView& x, const Shape& shape) const override {
    const MaybeView given = x.reshaped(shape);
    if (!given) return std::nullopt;
    return StridedView{
        transformed(order_, [&](int64_t axis) { return given->axes[axis_in(shape, axis)]; }),
        given->offset};
  }

  void differentiate(Backward& backward) const override {
    const Shape x = backward.input_type(0).shape;
    AxisList inverse(x.size());
    for (int64_t i = 0; i < std::ssize(x); ++i) inverse[axis_in(x, order_[i])] = i;
    backward.give(0, permute(inverse), {backward.gradient()});
  }

 private:
  AxisList order_;
};

class Expand : public ViewOp {
 public:
  explicit Expand(Shape shape) : shape_(std::move(shape)) {}
  std::string name() const override { return "expand"; }

  Shape output_shape(const Shape& x) const override {
    require_expands(x, shape_);
    return shape_;
  }

  MaybeView view_of(const StridedView& x, const Shape& shape) const override {
    const MaybeView given = x.reshaped(shape);
    return given ? MaybeView(given->expanded(shape_)) : std::nullopt;
  }

  void differentiate(Backward& backward) const override {
    const Shape x = backward.input_type(0).shape;
    const bool repeats = element_count(x) < element_count(shape_);
    backward.give(0, repeats ? sum_to(x) : reshape(x), {backward.gradient()});
  }

 private:
  Shape shape_;
};

class Slice : public ViewOp {
 public:
  explicit Slice(const AxisSlice& slice) : slice_(slice) {}
  std::string name() const override { return "slice"; }
  Attributes attributes() const override { return slice_.attributes(); }
  Shape output_shape(const Shape& x) const override { return slice_.shape_in(x); }

  MaybeView view_of(const StridedView& x, const Shape& shape) const override {
    return slice_.view_in(x, shape);
  }

  void differentiate(Backward& backward) const override {
    const Shape x = backward.input_type(0).shape;
    backward.give(0, pad(slice_.axis, slice_.part, x[axis_in(x, slice_.axis)], slice_.step),
                  {backward.gradient()});
  }

 private:
  AxisSlice slice_;
};

class SelectPosition : public ViewOp {
 public:
  SelectPosition(int64_t axis, int64_t index) : axis_(axis), index_(index) {}
  std::string name() const override { return "select"; }
  Attributes attributes() const override { return {{"axis", axis_}, {"index", index_}}; }

  Shape output_shape(const Shape& x) const override {
    Shape y = slice_of(x).shape_in(x);
    if (y.size() > 1) y.erase(y.begin() + static_cast<int64_t>(axis_in(x, axis_)));
    return y;
  }

  MaybeView view_of(const StridedView& x, const Shape& shape) const override {
    return slice_of(shape).view_in(x, shape);
  }

  void differentiate(Backward& backward) const override {
    const Shape x = backward.input_type(0).shape;
    const AxisSlice slice = slice_of(x);
    const ValueId dy = backward.program().apply(reshape(slice.shape_in(x)), {backward.gradient()});
    backward.give(0, pad(axis_, slice.part, x[axis_in(x, axis_)]), {dy});
  }

 private:
  AxisSlice slice_of(const Shape& x) const {
    const int64_t first = index_ < 0 ? index_ + x[axis_in(x, axis_)] : index_;
    return {axis_, {first, first + 1}};
  }

  int64_t axis_;
  int64_t index_;
};

class AsStrided : public ViewOp {
 public:
  AsStrided(StridedView view, Shape shape) : view_(std::move(view)), shape_(std::move(shape)) {}
  std::string name() const override { return "as_strided"; }
  Shape output_shape(const Shape& /*x*/) const override { return shape_; }

  Attributes attributes() const override {
    return {{"size", transformed(view_.loops(), &Stride::extent)},
            {"stride", transformed(view_.loops(), &Stride::step)},
            {"offset", view_.offset}};
  }

  OpTraits traits() const override {
    OpTraits own = ViewOp::traits();
    if (view_.is_contiguous()) own.view_start = view_.offset;
    return own;
  }

  MaybeView view_of(const StridedView& x, const Shape& /*shape*/) const override {
    return x.is_contiguous() ? MaybeView({view_.axes, view_.offset + x.offset}) : std::nullopt;
  }

 private:
  StridedView view_;
  Shape shape_;
};

}  // namespace

TensorTypes ViewOp::output_types(const TensorTypes& inputs) const {
  require_movable(inputs[0]);
  return {{output_shape(inputs[0].shape), inputs[0].dtype}};
}

void ViewOp::lower(Lowering& at) const {
  const TensorType& x = at.input_type(0);
  emit_copy(at, x.dtype, at.input<void>(0), view_of(StridedView::dense(x.shape), x.shape).value(),
            at.output<void>(), StridedView::dense(at.output_type().shape));
}

OpPtr flatten() {
  return std::make_shared<Flatten>();
}

OpPtr unflatten(const Shape& sample) {
  return std::make_shared<Unflatten>(sample);
}

OpPtr reshape(const Shape& shape) {
  return std::make_shared<Reshape>(shape);
}

OpPtr permute(const AxisList& order) {
  return std::make_shared<Permute>(order);
}

OpPtr expand(const Shape& shape) {
  return std::make_shared<Expand>(shape);
}

OpPtr slice(int64_t axis, Range part, int64_t step) {
  return std::make_shared<Slice>(AxisSlice{axis, part, step});
}

OpPtr select(int64_t axis, int64_t index) {
  return std::make_shared<SelectPosition>(axis, index);
}

OpPtr as_strided(const StridedView& view, const Shape& shape) {
  return std::make_shared<AsStrided>(view, shape);
}

}  // namespace convoy::ops
