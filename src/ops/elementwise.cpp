#include "convoy/kernels/elementwise.h"

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "shapes.h"

namespace convoy::ops {
namespace {

class Fill : public Op {
 public:
  Fill(Shape shape, float value) : shape_(std::move(shape)), value_(value) {}
  std::string name() const override { return "fill"; }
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
    throw InputError(cat("cannot add ", format_sample(inputs[0]), " and ", format_sample(inputs[1]),
                         "; give both paths the same channels and stride, for example with a 1x1",
                         " convolution on the shortcut"));
  }

  void lower(Lowering& at) const override {
    at.map(kernels::Add{at.input(0), at.input(1), at.output()}, 1, at.output_type().elements());
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, backward.gradient());
    backward.give(1, backward.gradient());
  }
};

}  // namespace

OpPtr fill(const Shape& shape, float value) {
  return std::make_shared<Fill>(shape, value);
}

OpPtr add() {
  return std::make_shared<Add>();
}

}  // namespace convoy::ops
