#include "convoy/ops/probabilities.h"

#include "convoy/graph/lowering.h"
#include "convoy/kernels/probabilities.h"

namespace convoy::ops {
namespace {

class ProbabilitiesOp : public Op {
 public:
  std::string name() const override { return kernels::Probabilities::name; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }

  void lower(Lowering& at) const override {
    const TensorType type = at.output_type();
    at.map(kernels::Probabilities{at.input(0), at.output(), type.columns()}, 1, type.rows(),
           type.columns());
  }
};

class LogProbabilitiesOp : public Op {
 public:
  std::string name() const override { return kernels::LogProbabilities::name; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }
  OpTraits traits() const override { return {.overwrites = {0}}; }

  void lower(Lowering& at) const override {
    at.map(kernels::LogProbabilities{at.input(0), at.output()}, 1, at.output_type().elements());
  }
};

}  // namespace

OpPtr probabilities() {
  return std::make_shared<ProbabilitiesOp>();
}

OpPtr log_probabilities() {
  return std::make_shared<LogProbabilitiesOp>();
}

}  // namespace convoy::ops
