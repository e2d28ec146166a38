#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"

namespace convoy::kernels {

/// Standard normal numbers by the Box-Muller method, over the grid (sample, group of four).
struct NormalNoise {
  static constexpr const char* name = "normal_noise";
  RandomStream random;
  const SlotInfo* slot;
  int64_t sample_size;
  float* y;

  CONVOY_KERNEL void run(int64_t sample, int64_t group) const {
    const FourWords bits = random.draw(*slot, sample, group);
    float* values = y + sample * sample_size;
    for (int64_t k = 0, i = 4 * group; k < 4 && i < sample_size; k += 2, i += 2) {
      const float radius = square_root(-2 * log(1 - unit_interval(bits.word[k])));
      const SinCos<> angle = sincos_degrees(360 * (unit_interval(bits.word[k + 1]) - 0.5F));
      values[i] = radius * angle.cosine;
      if (i + 1 < sample_size) values[i + 1] = radius * angle.sine;
    }
  }
};

using NoiseKernels = KernelList<NormalNoise>;

}  // namespace convoy::kernels
