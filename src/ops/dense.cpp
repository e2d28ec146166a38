#include "dense.h"

#include "convoy/base/error.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/storage.h"
#include "formula.h"
#include "fusion.h"
#include "gradient_op.h"
#include "shapes.h"

namespace convoy::ops {

GemmCommand granted_gemm(Lowering& at, GemmCommand command) {
  command.workspace_bytes = at.device().gemm_workspace_bytes;
  command.workspace = at.take_bytes(command.workspace_bytes);
  return command;
}

void emit_bias(Lowering& at) {
  if (at.input_count() < 3) return;
  const TensorType& y = at.output_type();
  with_storage(y.dtype, [&]<class T>(T) {
    at.map(kernels::AddBias<T>{at.output<T>(), at.input(2), at.output<T>(), y.columns()}, y.rows(),
           y.columns());
  });
}

namespace {

/// (dy, weight) -> dx, or with `of_weight` (dy, x) -> dweight.
void emit_dense_gradient(Lowering& at, bool of_weight) {
  const TensorType& c = at.output_type();
  at.emit(granted_gemm(
      at, {c.rows(), c.columns(), at.input_type(1).rows(), of_weight, false, at.input<void>(0),
           at.input<void>(1), at.output<void>(), at.input_type(0).dtype, c.dtype}));
}

class Dense : public Op {
 public:
  std::string name() const override { return "dense"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].columns() == inputs[1].columns(), "a weight matrix suits its input");
    return {with_columns(inputs[0], inputs[1].rows())};
  }

  OpTraits traits() const override { return product_traits(); }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    at.emit(granted_gemm(
        at, {y.rows(), y.columns(), at.input_type(0).columns(), false, true, at.input<void>(0),
             at.input<void>(1), at.output<void>(), y.dtype, y.dtype}));
    emit_bias(at);
  }

  void differentiate(Backward& backward) const override {
    const ValueId dy = backward.gradient();
    backward.give(2, sum_rows(), {dy});
    backward.give(1, dense_weight_gradient(backward.input_type(1)), {dy, backward.input(0)});
    const OpPtr data_gradient =
        gradient_op("dense_data_gradient", {backward.input_type(0)}, product_traits(),
                    [](Lowering& at) { emit_dense_gradient(at, false); });
    backward.give(0, data_gradient, {dy, backward.input(1)});
  }
};

class AddBias : public ElementwiseOp {
 public:
  std::string name() const override { return "add_bias"; }
  Term term() const override { return Term::input(0) + Term::input(1); }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  OpTraits traits() const override {
    return {.overwrites = {0}, .half_inputs = {0}, .half_outputs = {0}};
  }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    with_storage(y.dtype, [&]<class T>(T) {
      at.map(kernels::AddBias<T>{at.input<T>(0), at.input(1), at.output<T>(), y.columns()},
             y.rows(), y.columns());
    });
  }

  void differentiate(Backward& backward) const override {
    backward.give(1, sum_rows(), {backward.gradient()});
    backward.give(0, backward.gradient());
  }
};

}  // namespace

OpPtr add_bias() {
  return std::make_shared<AddBias>();
}

OpPtr dense() {
  return std::make_shared<Dense>();
}

OpPtr dense_weight_gradient(const TensorType& weight) {
  return gradient_op("dense_weight_gradient", {weight}, weight_gradient_traits(),
                     [](Lowering& at) { emit_dense_gradient(at, true); });
}

}  // namespace convoy::ops
