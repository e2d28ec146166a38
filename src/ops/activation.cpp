#include "convoy/kernels/activation.h"

#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {
namespace {

/// (y, dy) -> dx.
template <class Function>
class ActivationGradient : public Op {
 public:
  explicit ActivationGradient(Function function) : function_(function) {}
  std::string name() const override { return Function::gradient_name; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  void lower(Lowering& at) const override {
    at.map(kernels::ActivateGradient<Function>{function_, at.input(0), at.input(1), at.output()}, 1,
           at.output_type().elements());
  }

 private:
  Function function_;
};

template <class Function>
class Activation : public Op {
 public:
  explicit Activation(Function function = {}) : function_(function) {}
  std::string name() const override { return Function::name; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  void lower(Lowering& at) const override {
    at.map(kernels::Activate<Function>{function_, at.input(0), at.output()}, 1,
           at.output_type().elements());
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, std::make_shared<ActivationGradient<Function>>(function_),
                  {backward.output(), backward.gradient()});
  }

 private:
  Function function_;
};

}  // namespace

OpPtr relu() {
  return std::make_shared<Activation<kernels::Relu>>();
}

OpPtr leaky_relu(float negative_slope) {
  return std::make_shared<Activation<kernels::LeakyRelu>>(kernels::LeakyRelu{negative_slope});
}

OpPtr tanh() {
  return std::make_shared<Activation<kernels::Tanh>>();
}

OpPtr sigmoid() {
  return std::make_shared<Activation<kernels::Sigmoid>>();
}

OpPtr exp() {
  return std::make_shared<Activation<kernels::Exponential>>();
}

OpPtr unit_clamp() {
  return std::make_shared<Activation<kernels::UnitClamp>>();
}

}  // namespace convoy::ops
