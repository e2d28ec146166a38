// What changes from step to step. Kernels read it from engine memory, so that prepared commands
// never change.
#pragma once

#include <cstdint>

namespace convoy::kernels {

struct SlotInfo {
  uint32_t step = 0;
  uint32_t first_sample = 0;  ///< The slot's position in the global batch.
};

struct UpdateScalars {
  float lr = 0;
  float first_correction = 1;   ///< Adam's 1 - beta1^t.
  float second_correction = 1;  ///< Adam's sqrt(1 - beta2^t).
  float gradient_scale = 1;     ///< A divisor and clipping change this on the engine.
  float weight_limit = 0;       ///< Unless it is 0, weights are clamped to this size.
  int32_t is_first_step = 0;
};

}  // namespace convoy::kernels
