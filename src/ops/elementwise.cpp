#include "convoy/kernels/elementwise.h"

#include "convoy/ops/ops.h"
#include "convoy/ops/storage.h"
#include "formula.h"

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

/// Tensors of one shape have a kernel of their own, which also sums gradients over micro-batches.
class Add : public ElementwiseOp {
 public:
  std::string name() const override { return "add"; }
  Term term() const override { return Term::input(0) + Term::input(1); }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return formula_op(name(), term())->output_types(inputs);
  }

  OpTraits traits() const override {
    return {.overwrites = {0, 1}, .half_inputs = {0, 1}, .half_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    if (at.input_type(0) != at.input_type(1)) return emit_terms(at, {term()});
    with_storage(at.output_type().dtype, [&]<class T>(T) {
      at.map(kernels::Add<T>{at.input<T>(0), at.input<T>(1), at.output<T>()}, 1,
             at.output_type().elements());
    });
  }

  void differentiate(Backward& backward) const override {
    give_unbroadcast(backward, 0, backward.gradient());
    give_unbroadcast(backward, 1, backward.gradient());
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
