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
  int32_t is_skipped = 0;        ///< Set on the engine when fp16 gradients have overflowed.
  float least_average_take = 0;  ///< While an average of the weights warms up, it takes this share.
};

/// A phase's dynamic loss scale. It is a variable of floats, and checkpoints hold it in this order.
struct LossScale {
  static constexpr float smallest = 1;
  static constexpr float largest = 0x1p24F;
  static constexpr float steps_to_grow = 2000;

  float scale = 0x1p16F;
  float sound_steps = 0;  ///< Since the scale last changed.
  float skipped_steps = 0;
  float is_stuck = 0;  ///< 1 from an overflow at the smallest scale on. Nothing moves after that.
  /// Adam's 1 - beta^t. Skipped steps do not count, so the host cannot know t.
  float first_correction = 0;
  float squared_second_correction = 0;
};

}  // namespace convoy::kernels
