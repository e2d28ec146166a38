// Adam, with PyTorch's keys and defaults.
#pragma once

#include "convoy/kernels/optimizer.h"

namespace convoy::kernels::adam {

struct Update {
  static constexpr const char* name = "adam";
  Parameters parameters;
  float* mean;
  float* mean_square;
  float one_minus_beta1;
  float one_minus_beta2;
  float eps;
  float decoupled_decay;  ///< For AdamW, which decays the weights apart from the gradient.

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (parameters.is_skipped()) return;
    const V gradient = parameters.gradient<V>(i);
    V first = load<V>(mean + i);
    V second = load<V>(mean_square + i);
    first += (gradient - first) * one_minus_beta1;
    second += (gradient * gradient - second) * one_minus_beta2;
    store(mean + i, first);
    store(mean_square + i, second);
    const UpdateScalars& step = *parameters.scalars;
    const V spread = square_root(second) / step.second_correction + eps;
    parameters.descend(i, first / (spread * step.first_correction) +
                              load<V>(parameters.weights + i) * decoupled_decay);
  }
};

using Kernels = KernelList<Update>;
inline constexpr OptimizerTraits traits;

inline Update make(OptimizerSetup& setup) {
  const Parameters parameters = setup.parameters(setup.not_negative("weight_decay", 0));
  const auto [beta1, beta2] = setup.betas({0.9, 0.999});
  return {parameters,
          setup.state("exp_avg"),
          setup.state("exp_avg_sq"),
          static_cast<float>(1 - beta1),
          static_cast<float>(1 - beta2),
          setup.not_negative("eps", 1e-8),
          0};
}

}  // namespace convoy::kernels::adam
