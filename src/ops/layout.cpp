// Ops that only move elements.
#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

/// Swaps the axes of each sample's [a, b] matrix.
void emit_transpose(Lowering& at, int64_t a, int64_t b) {
  at.map(kernels::Transpose{at.input(0), at.output(), a, b}, at.output_type().shape[0] * b, a);
}

/// Really reorders the features, so that whatever follows has PyTorch's weights as they are.
class Flatten : public Op {
 public:
  std::string name() const override { return "flatten"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return {{{inputs[0].shape[0], inputs[0].elements() / inputs[0].shape[0]}}};
  }

  void lower(Lowering& at) const override {
    const TensorType& x = at.input_type(0);
    emit_transpose(at, x.rows() / x.shape[0], x.columns());
  }

  void differentiate(Backward& backward) const override {
    const Shape x = backward.input_type(0).shape;
    backward.give(0, unflatten({x.begin() + 1, x.end()}), {backward.gradient()});
  }
};

class Unflatten : public Op {
 public:
  explicit Unflatten(Shape sample) : sample_(std::move(sample)) {}
  std::string name() const override { return "unflatten"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y{sample_};
    y.shape.insert(y.shape.begin(), inputs[0].shape[0]);
    ensure(inputs[0].shape.size() == 2 && y.elements() == inputs[0].elements(),
           "a flat vector fills its new shape");
    return {y};
  }

  void lower(Lowering& at) const override {
    emit_transpose(at, sample_.back(), element_count(sample_) / sample_.back());
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, flatten(), {backward.gradient()});
  }

 private:
  Shape sample_;
};

class Reshape : public Op {
 public:
  explicit Reshape(Shape shape) : shape_(std::move(shape)) {}
  std::string name() const override { return "reshape"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].elements() == element_count(shape_), "a new shape has as many elements");
    return {{shape_}};
  }

  OpTraits traits() const override { return {.overwrites = {0}}; }

  void lower(Lowering& at) const override {
    at.map(kernels::CopyColumns{.x = at.input(0), .y = at.output()}, 1, element_count(shape_));
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, reshape(backward.input_type(0).shape), {backward.gradient()});
  }

 private:
  Shape shape_;
};

class Slice : public Op {
 public:
  Slice(size_t axis, Range part) : axis_(axis), part_(part) {}
  std::string name() const override { return "slice"; }
  Attributes attributes() const override { return {{"axis", axis_}, {"first", part_.begin}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    ensure(part_.begin >= 0 && part_.end <= y.shape.at(axis_), "a slice lies inside its axis");
    y.shape[axis_] = part_.size();
    return {y};
  }

  void lower(Lowering& at) const override {
    const AxisView x(at.input_type(0), axis_);
    const int64_t width = part_.size() * x.inner;
    at.map(kernels::CopyColumns{at.input(0), x.extent * x.inner, part_.begin * x.inner, at.output(),
                                width, 0},
           x.outer, width);
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, pad(axis_, part_, backward.input_type(0).shape[axis_]), {backward.gradient()});
  }

 private:
  size_t axis_;
  Range part_;
};

class Pad : public Op {
 public:
  Pad(size_t axis, Range part, int64_t extent) : axis_(axis), part_(part), extent_(extent) {}
  std::string name() const override { return "pad"; }
  Attributes attributes() const override { return {{"axis", axis_}, {"first", part_.begin}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    ensure(part_.begin >= 0 && part_.end <= extent_ && y.shape.at(axis_) == part_.size(),
           "what is padded fills its part of the axis");
    y.shape[axis_] = extent_;
    return {y};
  }

  void lower(Lowering& at) const override {
    const AxisView y(at.output_type(), axis_);
    const int64_t width = part_.size() * y.inner;
    at.map(kernels::Fill{0, at.output()}, 1, at.output_type().elements());
    at.map(kernels::CopyColumns{at.input(0), width, 0, at.output(), y.extent * y.inner,
                                part_.begin * y.inner},
           y.outer, width);
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, slice(axis_, part_), {backward.gradient()});
  }

 private:
  size_t axis_;
  Range part_;
  int64_t extent_;
};

class Concat : public Op {
 public:
  std::string name() const override { return "concat"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    TensorType y = inputs[0];
    y.shape.back() = 0;
    for (const TensorType& x : inputs) {
      if (!std::equal(x.shape.begin(), x.shape.end() - 1, y.shape.begin(), y.shape.end() - 1)) {
        throw InputError(
            "cannot join {} and {}; all sizes but the channels must match, so check each path's "
            "stride and padding",
            format_sample(inputs[0]), format_sample(x));
      }
      y.shape.back() = checked_add(y.shape.back(), x.columns());
    }
    return {y};
  }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    int64_t first = 0;
    for (size_t i = 0; i < at.input_count(); ++i) {
      const int64_t channels = at.input_type(i).columns();
      at.map(kernels::CopyColumns{at.input(i), channels, 0, at.output(), y.columns(), first},
             y.rows(), channels);
      first += channels;
    }
  }

  void differentiate(Backward& backward) const override {
    Range channels;
    for (size_t i = 0; i < backward.input_count(); ++i) {
      channels = {channels.end, channels.end + backward.input_type(i).columns()};
      backward.give(i, slice(backward.input_type(i).shape.size() - 1, channels),
                    {backward.gradient()});
    }
  }
};

}  // namespace

OpPtr flatten() {
  return std::make_shared<Flatten>();
}

OpPtr concat() {
  return std::make_shared<Concat>();
}

OpPtr unflatten(const Shape& sample) {
  return std::make_shared<Unflatten>(sample);
}

OpPtr reshape(const Shape& shape) {
  return std::make_shared<Reshape>(shape);
}

OpPtr slice(size_t axis, Range part) {
  return std::make_shared<Slice>(axis, part);
}

OpPtr pad(size_t axis, Range part, int64_t extent) {
  return std::make_shared<Pad>(axis, part, extent);
}

}  // namespace convoy::ops
