#include "convoy/kernels/elementwise.h"

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/storage.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

class Fill : public Op {
 public:
  Fill(Shape shape, float value) : shape_(std::move(shape)), value_(value) {}
  std::string name() const override { return "fill"; }
  Attributes attributes() const override { return {{"value", value_}}; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {{shape_}}; }

  void lower(Lowering& at) const override {
    at.map(kernels::Fill{value_, at.output()}, 1, at.output_type().elements());
  }

 private:
  Shape shape_;
  float value_;
};

class Add : public Op {
 public:
  std::string name() const override { return "add"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    if (inputs[0] == inputs[1]) return {inputs[0]};
    throw InputError(
        "cannot add {} and {}; give both paths the same channels and stride, for example with a "
        "1x1 convolution on the shortcut",
        format_sample(inputs[0]), format_sample(inputs[1]));
  }

  OpTraits traits() const override {
    return {.overwrites = {0, 1}, .half_inputs = {0, 1}, .half_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    with_storage(at.output_type().dtype, [&]<class T>(T) {
      at.map(kernels::Add<T>{at.input<T>(0), at.input<T>(1), at.output<T>()}, 1,
             at.output_type().elements());
    });
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, backward.gradient());
    backward.give(1, backward.gradient());
  }
};

/// Of one or two inputs.
class WeightedSum : public Op {
 public:
  WeightedSum(float a_weight, float b_weight) : a_weight_(a_weight), b_weight_(b_weight) {}
  std::string name() const override { return "weighted_sum"; }
  Attributes attributes() const override {
    return {{"a_weight", a_weight_}, {"b_weight", b_weight_}};
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs.front() == inputs.back(), "the terms of a sum are alike");
    return {inputs[0]};
  }

  OpTraits traits() const override { return {.overwrites = {0, 1}}; }

  void lower(Lowering& at) const override {
    at.map(
        kernels::WeightedSum{at.input(0), at.optional_input(1), a_weight_, b_weight_, at.output()},
        1, at.output_type().elements());
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, scale(a_weight_), {backward.gradient()});
    backward.give(1, scale(b_weight_), {backward.gradient()});
  }

 private:
  float a_weight_;
  float b_weight_;
};

class Multiply : public Op {
 public:
  std::string name() const override { return "multiply"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0] == inputs[1], "the factors of a product are alike");
    return {inputs[0]};
  }

  OpTraits traits() const override { return {.overwrites = {0, 1}}; }

  void lower(Lowering& at) const override {
    at.map(kernels::Multiply{at.input(0), at.input(1), at.output()}, 1,
           at.output_type().elements());
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, multiply(), {backward.gradient(), backward.input(1)});
    backward.give(1, multiply(), {backward.gradient(), backward.input(0)});
  }
};

}  // namespace

OpPtr fill(const Shape& shape, float value) {
  return std::make_shared<Fill>(shape, value);
}

OpPtr add() {
  return std::make_shared<Add>();
}

OpPtr scale(float factor) {
  return weighted_sum(factor, 0);
}

OpPtr weighted_sum(float a_weight, float b_weight) {
  return std::make_shared<WeightedSum>(a_weight, b_weight);
}

OpPtr multiply() {
  return std::make_shared<Multiply>();
}

}  // namespace convoy::ops
