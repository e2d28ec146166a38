// Group norm has one mean for each group of channels in x[sample, position, channel], and repeats
// it for each of those channels, so that groups of any width fill whole vectors.
#pragma once

#include "convoy/kernels/sums.h"

namespace convoy::kernels {

/// Two numbers for each statistic's set of elements. Going forward they are the mean and
/// 1 / sqrt(variance + eps). Going back they are the means of weight * dy, and of that times the
/// standardised x.
struct StatisticPair {
  float* first;
  float* second;
};

/// x, with mean 0 and variance 1 in each set. The statistics are [sample, channel].
struct Standardised {
  const float* x;
  StatisticPair statistics;

  /// `i` is a flat index into x, and `place` one into the statistics.
  template <class V>
  CONVOY_KERNEL V at(int64_t i, int64_t place) const {
    return (load<V>(x + i) - load<V>(statistics.first + place)) *
           load<V>(statistics.second + place);
  }
};

/// Where a row's elements and its statistics start.
struct NormRow {
  int64_t element;
  int64_t place;
};

struct SampleRows {
  int64_t positions;
  int64_t channels;

  CONVOY_KERNEL NormRow locate(int64_t row) const {
    return {row * channels, row / positions * channels};
  }
};

struct GroupNormalize {
  static constexpr const char* name = "group_normalize";
  SampleRows rows;
  Standardised x;
  const float* weight;
  const float* bias;
  float* y;

  CONVOY_KERNEL NormRow locate(int64_t row) const { return rows.locate(row); }

  template <class V>
  CONVOY_KERNEL void run(const NormRow& row, int64_t c) const {
    const V standard = x.at<V>(row.element + c, row.place + c);
    store(y + row.element + c, standard * load<V>(weight + c) + load<V>(bias + c));
  }
};

struct GroupNormGradient {
  static constexpr const char* name = "group_norm_gradient";
  SampleRows rows;
  Standardised x;
  const float* weight;
  const float* dy;
  StatisticPair means;
  float* dx;

  CONVOY_KERNEL NormRow locate(int64_t row) const { return rows.locate(row); }

  template <class V>
  CONVOY_KERNEL void run(const NormRow& row, int64_t c) const {
    const int64_t i = row.element + c;
    const int64_t place = row.place + c;
    const V rest = load<V>(dy + i) * load<V>(weight + c) - load<V>(means.first + place) -
                   x.at<V>(i, place) * load<V>(means.second + place);
    store(dx + i, rest * load<V>(x.statistics.second + place));
  }
};

/// Finishes the statistics of a set, and writes them `repeats` times.
struct SetStatistics {
  StatisticPair pair;
  int64_t repeats;

  CONVOY_KERNEL void write(int64_t set, float first, float second) const {
    CONVOY_ROLLED
    for (int64_t i = set * repeats; i < (set + 1) * repeats; ++i) {
      pair.first[i] = first;
      pair.second[i] = second;
    }
  }

  CONVOY_KERNEL void write(int64_t set, const Partial<float, Moments>& total, float eps) const {
    write(set, total[Moments::mean], 1.0F / square_root(Moments::variance(total) + eps));
  }
};

/// The sums of dy, and of dy times the standardised x, down each sample's channels.
struct ChannelGradientSums {
  static constexpr const char* name = "group_norm_gradient_sums";
  static constexpr Direction direction = Direction::down_columns;
  using State = Sums<2>;
  using Stored = float;
  Standardised x;
  const float* dy;
  StatisticPair totals;

  CONVOY_KERNEL bool is_aligned() const {
    return all_aligned(x.x, x.statistics.first, x.statistics.second, dy);
  }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    Partial<V, State> sums{};
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) {
      const V gradient = load<V>(dy + run[i]);
      sums[0] += gradient;
      sums[1] += gradient * x.at<V>(run[i], run.outer * run.stride + run.column);
    }
    return sums;
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t result, const Partial<V, State>& total) const {
    store(totals.first + result, total[0]);
    store(totals.second + result, total[1]);
  }
};

/// Down each sample's channels. The moments are [term, sample, channel], and `plane` is a term's
/// size.
struct ChannelMoments {
  static constexpr const char* name = "group_norm_channel_moments";
  static constexpr Direction direction = Direction::down_columns;
  using State = Moments;
  using Stored = float;
  const float* x;
  float* moments;
  int64_t plane;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    return Moments::of<V>(x, run);
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t result, const Partial<V, State>& total) const {
    total.write(moments + result, plane);
  }
};

/// Along the rows of those moments, seen as [sample * group, channel of the group].
struct GroupStatistics {
  static constexpr const char* name = "group_norm_statistics";
  static constexpr Direction direction = Direction::along_rows;
  using State = Moments;
  const float* moments;
  int64_t plane;
  float eps;
  SetStatistics statistics;

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    return merge_stored<V, State>(moments, plane, run);
  }

  CONVOY_KERNEL void finish(int64_t set, const Partial<float, State>& total) const {
    statistics.write(set, total, eps);
  }
};

/// The same way, along ChannelGradientSums' totals.
struct GroupGradientMeans {
  static constexpr const char* name = "group_norm_gradient_means";
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<2>;
  StatisticPair totals;
  const float* weight;
  int64_t channels;
  float set_size;
  SetStatistics means;

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    const float* first_weight = weight + run.element % channels;
    Partial<V, State> sums{};
    CONVOY_ROLLED
    for (int32_t i = 0; i < run.count; ++i) {
      const V factor = load<V>(first_weight + i * run.stride);
      sums[0] += load<V>(totals.first + run[i]) * factor;
      sums[1] += load<V>(totals.second + run[i]) * factor;
    }
    return sums;
  }

  CONVOY_KERNEL void finish(int64_t set, const Partial<float, State>& total) const {
    means.write(set, total[0] / set_size, total[1] / set_size);
  }
};

using GroupNormKernels = KernelList<ChannelMoments, GroupStatistics, GroupNormalize,
                                    ChannelGradientSums, GroupGradientMeans, GroupNormGradient>;

}  // namespace convoy::kernels
