// RMSprop, with PyTorch's keys and defaults.
#pragma once

#include "convoy/kernels/optimizer.h"

namespace convoy::kernels::rmsprop {

struct Update {
  static constexpr const char* name = "rmsprop";
  Parameters parameters;
  float* mean_square;
  float* mean;      ///< Null unless centred.
  float* velocity;  ///< Null without momentum.
  float one_minus_alpha;
  float eps;
  float momentum;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    if (parameters.is_skipped()) return;
    const V gradient = parameters.gradient<V>(i);
    V second = load<V>(mean_square + i);
    second += (gradient * gradient - second) * one_minus_alpha;
    store(mean_square + i, second);
    if (mean != nullptr) {
      V first = load<V>(mean + i);
      first += (gradient - first) * one_minus_alpha;
      store(mean + i, first);
      second -= first * first;
    }
    V direction = gradient / (square_root(second) + eps);
    if (velocity != nullptr) {
      direction += load<V>(velocity + i) * momentum;
      store(velocity + i, direction);
    }
    parameters.descend(i, direction);
  }
};

using Kernels = KernelList<Update>;
inline constexpr OptimizerTraits traits{.default_lr = 1e-2};

inline Update make(OptimizerSetup& setup) {
  Update update{.parameters = setup.parameters(setup.not_negative("weight_decay", 0)),
                .mean_square = setup.state("square_avg"),
                .one_minus_alpha = setup.complement("alpha", 0.99),
                .eps = setup.not_negative("eps", 1e-8),
                .momentum = setup.fraction("momentum", 0)};
  if (setup.flag("centered", false)) update.mean = setup.state("grad_avg");
  if (update.momentum != 0) update.velocity = setup.state("momentum_buffer");
  return update;
}

}  // namespace convoy::kernels::rmsprop
