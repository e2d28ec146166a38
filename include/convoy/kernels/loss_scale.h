// Dynamic loss scaling for fp16. It is all decided on the engine, so the host never waits for it.
#pragma once

#include "convoy/kernels/kernel.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy::kernels {

/// Either takes the loss scale out of the gradient scale, or marks the step as skipped. Then moves
/// the loss scale. Every rank has the same squares, and so decides alike. One index.
struct AdjustLossScale {
  static constexpr const char* name = "adjust_loss_scale";
  const float* squares;  ///< These add up to the squared norm of the scaled gradients.
  int64_t count;
  float one_minus_beta1;
  float one_minus_beta2;
  LossScale* state;
  UpdateScalars* scalars;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t /*column*/) const {
    float total = 0;
    for (int64_t i = 0; i < count; ++i) total += squares[i];
    if (total < INFINITY && state->is_stuck == 0) return accept();
    scalars->is_skipped = 1;
    state->skipped_steps += 1;
    state->sound_steps = 0;
    if (state->scale > LossScale::smallest) {
      state->scale /= 2;
    } else {
      state->is_stuck = 1;
    }
  }

  CONVOY_KERNEL void accept() const {
    scalars->gradient_scale /= state->scale;
    scalars->is_first_step = state->first_correction == 0 ? 1 : 0;
    state->first_correction += (1 - state->first_correction) * one_minus_beta1;
    state->squared_second_correction += (1 - state->squared_second_correction) * one_minus_beta2;
    scalars->first_correction = state->first_correction;
    scalars->second_correction = square_root(state->squared_second_correction);
    state->sound_steps += 1;
    if (state->sound_steps < LossScale::steps_to_grow) return;
    state->sound_steps = 0;
    if (state->scale < LossScale::largest) state->scale *= 2;
  }
};

using LossScaleKernels = KernelList<AdjustLossScale>;

}  // namespace convoy::kernels
