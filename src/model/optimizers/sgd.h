// Stochastic gradient descent, with PyTorch's keys and defaults.
#pragma once

#include "convoy/kernels/optimizer.h"

namespace convoy::kernels::sgd {

struct Update {
  static constexpr const char* name = "sgd";
  Parameters parameters;
  float* velocity;  ///< Null without momentum.
  float momentum;
  float dampening;
  bool nesterov;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (parameters.is_skipped()) return;
    V direction = parameters.gradient<V>(i);
    if (velocity != nullptr) {
      const float share = parameters.scalars->is_first_step != 0 ? 1.0F : 1.0F - dampening;
      const V moved = load<V>(velocity + i) * momentum + direction * share;
      store(velocity + i, moved);
      direction = nesterov ? direction + moved * momentum : moved;
    }
    parameters.descend(i, direction);
  }
};

using Kernels = KernelList<Update>;
inline constexpr OptimizerTraits traits{.work = 2, .lr_follows_batch = true};

inline Update make(OptimizerSetup& setup) {
  const Parameters parameters = setup.parameters(setup.not_negative("weight_decay", 0));
  const float momentum = setup.fraction("momentum", 0);
  const float dampening = setup.fraction("dampening", 0);
  const bool nesterov = setup.flag("nesterov", false);
  if (nesterov && (momentum == 0 || dampening != 0)) {
    setup.fail_at("nesterov", "nesterov needs momentum above 0 and no dampening");
  }
  float* velocity = momentum != 0 ? setup.state("momentum_buffer") : nullptr;
  return {parameters, velocity, momentum, dampening, nesterov};
}

}  // namespace convoy::kernels::sgd
