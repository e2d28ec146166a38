// AdamW: Adam, with a weight decay that does not pass through the gradient's moments.
#pragma once

#include "adam.h"

namespace convoy::kernels::adamw {

using Kernels = KernelList<>;
inline constexpr OptimizerTraits traits;

inline adam::Update make(OptimizerSetup& setup) {
  const float decay = setup.not_negative("weight_decay", 1e-2);
  adam::Update update = adam::make(setup);
  update.parameters.weight_decay = 0;
  update.decoupled_decay = decay;
  return update;
}

}  // namespace convoy::kernels::adamw
