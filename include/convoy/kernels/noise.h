#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"

namespace convoy::kernels {

struct FourNormals {
  float value[4];
};

/// Standard normal numbers, by the Box-Muller method.
CONVOY_KERNEL FourNormals normals_from(const FourWords& bits) {
  FourNormals normals{};
  for (int k = 0; k < 4; k += 2) {
    const float radius = square_root(-2 * log(1 - unit_interval(bits.word[k])));
    const SinCos<> angle = sincos_degrees(360 * (unit_interval(bits.word[k + 1]) - 0.5F));
    normals.value[k] = radius * angle.cosine;
    normals.value[k + 1] = radius * angle.sine;
  }
  return normals;
}

/// Writes such numbers, over the grid (sample, group of four).
struct NormalNoise {
  static constexpr const char* name = "normal_noise";
  RandomStream random;
  const SlotInfo* slot;
  int64_t sample_size;
  float* y;

  CONVOY_KERNEL void run(int64_t sample, int64_t group) const {
    const FourNormals normals = normals_from(random.draw(*slot, sample, group));
    float* values = y + sample * sample_size + 4 * group;
    for (int k = 0; k < 4; ++k) {
      if (4 * group + k < sample_size) values[k] = normals.value[k];
    }
  }
};

using NoiseKernels = KernelList<NormalNoise>;

}  // namespace convoy::kernels
