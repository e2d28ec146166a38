// What regression and multi-label tasks do with their targets, of which NaN marks a missing one.
#pragma once

#include "convoy/kernels/point_loss.h"

namespace convoy::kernels {

/// Takes x[row, target] from the targets' own units to standard units, or back. NaN stays NaN.
struct ScaleTargets {
  static constexpr const char* name = "scale_targets";
  const float* x;
  const float* means;
  const float* deviations;  ///< A target with the deviation 0 is always 0 in standard units.
  float* result;
  int64_t channels;
  int32_t to_standard;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, means, deviations, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i, int64_t c) const {
    const V mean = load<V>(means + c);
    const V deviation = load<V>(deviations + c);
    if (to_standard == 0) return load<V>(x + i) * deviation + mean;
    const V offset = load<V>(x + i) - mean;
    return select(deviation > 0.0F, offset / deviation, offset * 0.0F);
  }
};

/// The share of each sample's targets[sample, element] that is known, and 0 for padding. It is
/// exactly 1 where none is missing, even if a float cannot hold their number.
struct KnownShare {
  static constexpr const char* name = "known_share";
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<2>;
  const float* targets;
  const int32_t* labels;
  float* shares;

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    V known{};
    for (int32_t i = 0; i < run.count; ++i) known += one_if<V>(is_known(load<V>(targets + run[i])));
    return {{known, static_cast<float>(run.count) - known}};
  }

  CONVOY_KERNEL void finish(int64_t sample, const Partial<float, State>& total) const {
    shares[sample] = labels[sample] < 0 ? 0.0F : total[0] / (total[0] + total[1]);
  }
};

using TargetKernels = KernelList<ScaleTargets, KnownShare>;

}  // namespace convoy::kernels
