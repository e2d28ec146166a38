#include "dense.h"

#include "convoy/base/error.h"
#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"
#include "convoy/ops/ops.h"
#include "shapes.h"

namespace convoy::ops {

GemmCommand granted_gemm(Lowering& at, GemmCommand command) {
  command.workspace_bytes = at.device().gemm_workspace_bytes;
  command.workspace = at.take_bytes(command.workspace_bytes);
  return command;
}

namespace {

/// (dy, weight) -> dx, or (dy, x) -> dweight.
class DenseGradient : public Op {
 public:
  explicit DenseGradient(bool of_weight) : of_weight_(of_weight) {}
  std::string name() const override {
    return of_weight_ ? "dense_weight_gradient" : "dense_data_gradient";
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    if (of_weight_) return {{{inputs[0].columns(), inputs[1].columns()}}};
    return {with_columns(inputs[0], inputs[1].columns())};
  }

  void lower(Lowering& at) const override {
    const TensorType& c = at.output_type();
    at.emit(granted_gemm(at, {c.rows(), c.columns(), at.input_type(1).rows(), of_weight_, false,
                              at.input(0), at.input(1), at.output()}));
  }

 private:
  bool of_weight_;
};

class Dense : public Op {
 public:
  std::string name() const override { return "dense"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[0].columns() == inputs[1].columns(), "a weight matrix suits its input");
    return {with_columns(inputs[0], inputs[1].rows())};
  }

  void lower(Lowering& at) const override {
    const TensorType& y = at.output_type();
    at.emit(granted_gemm(at, {y.rows(), y.columns(), at.input_type(0).columns(), false, true,
                              at.input(0), at.input(1), at.output()}));
    if (at.input_count() < 3) return;
    at.map(kernels::AddBias{at.input(2), at.output(), y.columns()}, y.rows(), y.columns());
  }

  void differentiate(Backward& backward) const override {
    const ValueId dy = backward.gradient();
    backward.give(2, sum_rows(), {dy});
    backward.give(1, dense_weight_gradient(), {dy, backward.input(0)});
    backward.give(0, std::make_shared<DenseGradient>(false), {dy, backward.input(1)});
  }
};

}  // namespace

OpPtr dense() {
  return std::make_shared<Dense>();
}

OpPtr dense_weight_gradient() {
  return std::make_shared<DenseGradient>(true);
}

}  // namespace convoy::ops
