// Mixup and CutMix. A sample's partner is the one before it in the micro-batch, and the first
// sample's is the last.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"
#include "convoy/kernels/region.h"

namespace convoy::kernels {

/// A draw from Beta(alpha, alpha). Student's t with 2 alpha degrees of freedom gives one as
/// (1 + t / sqrt(2 alpha + t^2)) / 2, and the polar method gives t from two words, with no
/// rejection.
CONVOY_KERNEL float symmetric_beta(float alpha, uint32_t radius_word, uint32_t angle_word) {
  const float power = exp(log(1 - unit_interval(radius_word)) / alpha);
  const float leg = square_root(1 - power) * sincos_degrees(360 * unit_interval(angle_word)).cosine;
  // With a small alpha, both terms under the root can be zero.
  return clamp(0.5F + 0.5F * leg / square_root(larger(power + leg * leg, 1e-30F)), 0, 1);
}

CONVOY_KERNEL int64_t partner_of(int64_t sample, int64_t samples) {
  return sample > 0 ? sample - 1 : samples - 1;
}

struct MixMethod {
  float alpha;
  float probability;
  bool cuts;  ///< CutMix, and otherwise Mixup.
};

/// One sample per column. Block 0 of its draws holds the method, whether to mix, and two words for
/// the factor. Block 1 holds the centre of CutMix's box.
struct ChooseMixes {
  static constexpr const char* name = "choose_mixes";
  RandomStream random;
  const SlotInfo* slot;
  MixMethod methods[2];  ///< Each is taken half of the time. They may be the same.
  int64_t samples;
  int32_t size[3];  ///< Depth, height, width.
  const int32_t* labels;
  Region* regions;      ///< Where the partner replaces the sample.
  float* blends;        ///< The sample's own weight everywhere else.
  float* own_shares;    ///< Its weight in the whole, and so in the label.
  float* other_shares;  ///< 1 less that.
  int32_t* other_labels;

  /// A box of this share of the whole, less what falls outside. It spans every axis of extent 1.
  CONVOY_KERNEL Region draw_region(int64_t sample, float share) const {
    const FourWords centres = random.draw(*slot, sample, 1);
    float axes = 0;
    for (const int32_t extent : size) axes += extent > 1 ? 1.0F : 0.0F;
    const float reach = 0.5F * exp(log(share) / axes);
    Region region{};
    for (int i = 0; i < 3; ++i) {
      const int32_t centre = below(centres.word[i], size[i]);
      const auto half = size[i] > 1 ? static_cast<int32_t>(reach * static_cast<float>(size[i])) : 1;
      region.begin[i] = larger(centre - half, 0);
      region.end[i] = smaller(centre + half, size[i]);
    }
    return region;
  }

  CONVOY_KERNEL float share_of(const Region& region) const {
    float share = 1;
    for (int i = 0; i < 3; ++i) {
      share *= static_cast<float>(region.end[i] - region.begin[i]) / static_cast<float>(size[i]);
    }
    return share;
  }

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const FourWords bits = random.draw(*slot, sample, 0);
    const MixMethod method = below(bits.word[0], 2) == 0 ? methods[0] : methods[1];
    const bool mixes = unit_interval(bits.word[1]) < method.probability;
    const float factor = mixes ? symmetric_beta(method.alpha, bits.word[2], bits.word[3]) : 1.0F;
    const Region region = mixes && method.cuts ? draw_region(sample, 1 - factor) : Region{};
    const float own = method.cuts ? 1 - share_of(region) : factor;
    regions[sample] = region;
    blends[sample] = method.cuts ? 1.0F : factor;
    own_shares[sample] = own;
    other_shares[sample] = 1 - own;
    other_labels[sample] = labels[partner_of(sample, samples)];
  }
};

/// Mixes images, or targets. A NaN spreads only from a sample that has some weight.
struct MixSamples {
  static constexpr const char* name = "mix_samples";
  RegionGrid grid;
  int64_t samples;
  const float* blends;
  const float* x;
  float* y;

  CONVOY_KERNEL RegionLine locate(int64_t row) const { return grid.locate(row); }

  CONVOY_KERNEL void run(const RegionLine& line, int64_t column) const {
    const int64_t i = line.sample * grid.sample_size() + line.first + column;
    const float own = x[i];
    const float other =
        x[i + (partner_of(line.sample, samples) - line.sample) * grid.sample_size()];
    const float weight = line.covers(column) ? 0.0F : blends[line.sample];
    y[i] = weight == 1 ? own : weight == 0 ? other : other + weight * (own - other);
  }
};

using MixingKernels = KernelList<ChooseMixes, MixSamples>;

}  // namespace convoy::kernels
