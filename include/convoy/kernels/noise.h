#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"

namespace convoy::kernels {

struct FourNormals {
  float value[4];
};

/// Two standard normal numbers from two that are uniform in [0, 1).
template <class V>
CONVOY_KERNEL SinCos<V> box_muller(V for_radius, V for_angle) {
  const V radius = square_root(-2.0F * log(1.0F - for_radius));
  const SinCos<V> angle = sincos_degrees(360.0F * (for_angle - 0.5F));
  return {radius * angle.sine, radius * angle.cosine};
}

CONVOY_KERNEL FourNormals normals_from(const FourWords& bits) {
  FourNormals normals{};
  for (int k = 0; k < 4; k += 2) {
    const SinCos<> pair = box_muller(unit_interval(bits.word[k]), unit_interval(bits.word[k + 1]));
    normals.value[k] = pair.cosine;
    normals.value[k + 1] = pair.sine;
  }
  return normals;
}

/// Writes such numbers, or else uniform ones in [0, 1), over the grid (sample, group of four).
struct Noise {
  static constexpr const char* name = "noise";
  RandomStream random;
  const SlotInfo* slot;
  int64_t sample_size;
  float* y;
  bool is_normal;

  CONVOY_KERNEL void run(int64_t sample, int64_t group) const {
    const FourWords bits = random.draw(*slot, sample, group);
    const FourNormals normals = is_normal ? normals_from(bits) : FourNormals{};
    float* values = y + sample * sample_size + 4 * group;
    for (int k = 0; k < 4; ++k) {
      if (4 * group + k >= sample_size) continue;
      values[k] = is_normal ? normals.value[k] : unit_interval(bits.word[k]);
    }
  }
};

using NoiseKernels = KernelList<Noise>;

}  // namespace convoy::kernels
