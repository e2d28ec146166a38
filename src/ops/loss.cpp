#include "convoy/kernels/loss.h"

#include "convoy/graph/backward.h"
#include "convoy/graph/lowering.h"
#include "convoy/ops/ops.h"

namespace convoy::ops {
namespace {

/// (logits, labels, log totals, dloss) -> dlogits.
class CrossEntropyGradient : public Op {
 public:
  std::string name() const override { return "cross_entropy_gradient"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  void lower(Lowering& at) const override {
    const TensorType& logits = at.input_type(0);
    at.map(kernels::CrossEntropyGradient{at.input(0), at.input<int32_t>(1), at.input(2),
                                         at.input(3), logits.columns(), at.output()},
           logits.rows(), logits.columns());
  }
};

class CrossEntropy : public Op {
 public:
  std::string name() const override { return "cross_entropy"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    return TensorTypes(4, TensorType{{inputs[0].rows(), 1}});
  }

  void lower(Lowering& at) const override {
    const TensorType& logits = at.input_type(0);
    at.map(kernels::CrossEntropy{at.input(0), at.input<int32_t>(1), logits.columns(), at.output(0),
                                 at.output(1), at.output(2), at.output(3)},
           1, logits.rows(), logits.columns());
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, std::make_shared<CrossEntropyGradient>(),
                  {backward.input(0), backward.input(1), backward.output(1), backward.gradient()});
  }
};

}  // namespace

OpPtr cross_entropy() {
  return std::make_shared<CrossEntropy>();
}

}  // namespace convoy::ops
