// Counter-based randomness: a draw depends on what it is for, never on who computes it or when.
#pragma once

#ifdef __CUDACC__
#define R123_CUDA_DEVICE __host__ __device__
#endif
#include <Random123/philox.h>

#include "convoy/kernels/kernel.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy::kernels {

struct FourWords {
  uint32_t word[4];
};

/// The draws of one op. The key stands for the seed and the op.
struct RandomStream {
  uint64_t key;

  /// Philox4x32-10 of the counter (block low, block high, sample, step).
  CONVOY_KERNEL FourWords draw(uint32_t step, uint32_t sample, uint64_t block) const {
    const philox4x32_ctr_t counter = {
        {static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32), sample, step}};
    const philox4x32_key_t words = {{static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)}};
    const philox4x32_ctr_t bits = philox4x32_R(10, counter, words);
    return {{bits.v[0], bits.v[1], bits.v[2], bits.v[3]}};
  }

  /// For sample `row` of a micro-batch.
  CONVOY_KERNEL FourWords draw(const SlotInfo& slot, int64_t row, int64_t block) const {
    return draw(slot.step, slot.first_sample + static_cast<uint32_t>(row), block);
  }
};

/// Uniform in [0, 1).
CONVOY_KERNEL float unit_interval(uint32_t word) {
  return static_cast<float>(word >> 8) * 0x1p-24F;
}

struct UniformRange {
  float low;
  float high;

  CONVOY_KERNEL float at(uint32_t word) const { return low + (high - low) * unit_interval(word); }
};

/// Uniform in [0, count), to within count / 2^32.
CONVOY_KERNEL int32_t below(uint32_t word, int64_t count) {
  return static_cast<int32_t>((word * static_cast<uint64_t>(count)) >> 32);
}

}  // namespace convoy::kernels
