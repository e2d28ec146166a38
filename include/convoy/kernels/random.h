// Counter-based randomness: a draw depends on what it is for, never on who computes it or when.
#pragma once

#include "convoy/kernels/kernel.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy::kernels {

struct FourWords {
  uint32_t word[4];
};

struct Philox {
  static constexpr int rounds = 10;
  static constexpr uint32_t first_factor = 0xD2511F53;
  static constexpr uint32_t second_factor = 0xCD9E8D57;
  static constexpr uint32_t low_key_step = 0x9E3779B9;
  static constexpr uint32_t high_key_step = 0xBB67AE85;
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). It is written out so that these headers
/// need no library: Random123 is missing from most sites.
CONVOY_KERNEL FourWords philox(FourWords counter, uint64_t key) {
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < Philox::rounds; ++round) {
    const uint64_t first = uint64_t{Philox::first_factor} * counter.word[0];
    const uint64_t second = uint64_t{Philox::second_factor} * counter.word[2];
    counter = {{static_cast<uint32_t>(second >> 32) ^ counter.word[1] ^ key_low,
                static_cast<uint32_t>(second),
                static_cast<uint32_t>(first >> 32) ^ counter.word[3] ^ key_high,
                static_cast<uint32_t>(first)}};
    key_low += Philox::low_key_step;
    key_high += Philox::high_key_step;
  }
  return counter;
}

/// The draws of one op. The key stands for the seed and the op.
struct RandomStream {
  uint64_t key;

  /// The counter is (block low, block high, sample, step).
  CONVOY_KERNEL FourWords draw(uint32_t step, uint32_t sample, uint64_t block) const {
    return philox(
        {{static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32), sample, step}}, key);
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
