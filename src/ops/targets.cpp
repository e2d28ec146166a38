#include "convoy/ops/targets.h"

#include "convoy/base/error.h"
#include "convoy/kernels/targets.h"
#include "convoy/ops/reduce.h"

namespace convoy::ops {
namespace {

class ScaleTargets : public Op {
 public:
  explicit ScaleTargets(bool to_standard) : to_standard_(to_standard) {}
  std::string name() const override { return to_standard_ ? "standardise" : "unstandardise"; }
  OpTraits traits() const override { return {.overwrites = {0}}; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const int64_t targets = inputs[1].columns();
    ensure(targets == 1 || targets == inputs[0].columns(), "each target has a mean");
    return {inputs[0]};
  }

  void lower(Lowering& at) const override {
    const int64_t targets = at.input_type(1).columns();
    const float* means = at.input(1);
    const float* deviations = means != nullptr ? means + targets : nullptr;
    at.map(kernels::ScaleTargets{at.input(0), means, deviations, at.output(), targets,
                                 to_standard_ ? 1 : 0},
           at.output_type().elements() / targets, targets);
  }

 private:
  bool to_standard_;
};

class KnownShares : public Op {
 public:
  std::string name() const override { return "known_shares"; }
  TensorTypes output_types(const TensorTypes& /*inputs*/) const override { return {{{1}}}; }

  void lower(Lowering& at) const override {
    const TensorType& targets = at.input_type(0);
    const int64_t samples = targets.shape[0];
    float* shares = at.take_floats(samples);
    reduce(at, kernels::KnownShare{at.input(0), at.input<int32_t>(1), shares},
           {samples, targets.elements() / samples});
    sum(at, shares, {1, samples}, at.output());
  }
};

}  // namespace

OpPtr standardise() {
  return std::make_shared<ScaleTargets>(true);
}

OpPtr unstandardise() {
  return std::make_shared<ScaleTargets>(false);
}

OpPtr known_shares() {
  return std::make_shared<KnownShares>();
}

}  // namespace convoy::ops
