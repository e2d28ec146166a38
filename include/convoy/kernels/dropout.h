#pragma once

#include "convoy/kernels/random.h"

namespace convoy::kernels {

/// Over the grid (sample, group of four elements). The same kernel on dy gives the gradient, so no
/// mask is stored.
struct Dropout {
  static constexpr const char* name = "dropout";
  RandomStream random;
  const SlotInfo* slot;
  float probability;
  float scale;
  int64_t sample_size;
  const float* x;
  float* y;

  CONVOY_KERNEL void run(int64_t sample, int64_t group) const {
    const FourWords bits = random.draw(*slot, sample, group);
    for (int64_t k = 0; k < 4 && 4 * group + k < sample_size; ++k) {
      const int64_t i = sample * sample_size + 4 * group + k;
      const auto kept = static_cast<float>(unit_interval(bits.word[k]) >= probability);
      y[i] = x[i] * (kept * scale);
    }
  }
};

using DropoutKernels = KernelList<Dropout>;

}  // namespace convoy::kernels
