// Group norm over x[sample, position, group, channel of the group]. Layer norm is the case of one
// group and one position. Statistics are [sample, group].
#pragma once

#include "convoy/kernels/reduce.h"

namespace convoy::kernels {

struct GroupShape {
  int64_t positions;
  int64_t groups;
  int64_t width;  ///< Channels in a group.
  float eps;

  CONVOY_KERNEL int64_t channels() const { return groups * width; }
  CONVOY_KERNEL int64_t chunks() const { return (positions + rows_per_chunk - 1) / rows_per_chunk; }
};

/// With d = x - mean and a = dy, or else d: partials[sample, chunk of positions, k, channel] holds
/// the sum of a for k = 0, and of a * d for k = 1. Over the grid (sample * chunk * group, channel).
struct GroupPartials {
  static constexpr const char* name = "group_partials";
  GroupShape shape;
  const float* x;
  const float* mean;      ///< Null: 0.
  const float* dy;        ///< May be null.
  const float* variance;  ///< Unless it is null, the second sum is over the deviation.
  float* partials;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t group = row % shape.groups;
    const int64_t part = row / shape.groups;
    const int64_t sample = part / shape.chunks();
    const int64_t first = part % shape.chunks() * rows_per_chunk;
    const int64_t statistic = sample * shape.groups + group;
    const int64_t channel = group * shape.width + c;
    const float centre = mean != nullptr ? mean[statistic] : 0.0F;
    V sum{};
    V moment{};
    for (int64_t p = first; p < first + rows_per_chunk && p < shape.positions; ++p) {
      const int64_t i = (sample * shape.positions + p) * shape.channels() + channel;
      const V d = load<V>(x + i) - centre;
      const V a = dy != nullptr ? load<V>(dy + i) : d;
      sum += a;
      moment += a * d;
    }
    if (variance != nullptr) moment = moment / square_root(variance[statistic] + shape.eps);
    store(partials + 2 * part * shape.channels() + channel, sum);
    store(partials + (2 * part + 1) * shape.channels() + channel, moment);
  }
};

/// A group's mean from its kth partials, each channel's times its weight if there is one. Over the
/// grid (sample, group).
struct GroupMeans {
  static constexpr const char* name = "group_means";
  GroupShape shape;
  const float* partials;
  int64_t k;
  const float* weight;
  float* means;

  CONVOY_KERNEL void run(int64_t sample, int64_t group) const {
    float total = 0;
    for (int64_t chunk = 0; chunk < shape.chunks(); ++chunk) {
      const float* sums = partials + (2 * (sample * shape.chunks() + chunk) + k) * shape.channels();
      float sum = 0;
      for (int64_t c = group * shape.width; c < (group + 1) * shape.width; ++c) {
        sum += weight != nullptr ? sums[c] * weight[c] : sums[c];
      }
      total += sum;
    }
    means[sample * shape.groups + group] =
        total / static_cast<float>(shape.positions * shape.width);
  }
};

/// One position's channels of one group.
struct GroupRow {
  int64_t element;
  int64_t channel;
  int64_t statistic;
  float mean;
  float scale;
};

CONVOY_KERNEL GroupRow locate_group(const GroupShape& shape, const float* mean,
                                    const float* variance, int64_t row) {
  const int64_t group = row % shape.groups;
  const int64_t statistic = row / (shape.groups * shape.positions) * shape.groups + group;
  return {row * shape.width, group * shape.width, statistic, mean[statistic],
          1.0F / square_root(variance[statistic] + shape.eps)};
}

/// Over the grid (sample * position * group, channel), as is the next.
struct GroupNormalize {
  static constexpr const char* name = "group_normalize";
  GroupShape shape;
  const float* x;
  const float* mean;
  const float* variance;
  const float* weight;
  const float* bias;
  float* y;

  CONVOY_KERNEL GroupRow locate(int64_t row) const {
    return locate_group(shape, mean, variance, row);
  }

  template <class V>
  CONVOY_KERNEL void run(const GroupRow& row, int64_t c) const {
    const V normal = (load<V>(x + row.element + c) - row.mean) * row.scale;
    store(y + row.element + c,
          normal * load<V>(weight + row.channel + c) + load<V>(bias + row.channel + c));
  }
};

struct GroupGradient {
  static constexpr const char* name = "group_gradient";
  GroupShape shape;
  const float* x;
  const float* mean;
  const float* variance;
  const float* weight;
  const float* dy;
  const float* offset;  ///< The group's mean of weight * dy.
  const float* slope;   ///< And of that times the normalised x.
  float* dx;

  CONVOY_KERNEL GroupRow locate(int64_t row) const {
    return locate_group(shape, mean, variance, row);
  }

  template <class V>
  CONVOY_KERNEL void run(const GroupRow& row, int64_t c) const {
    const V normal = (load<V>(x + row.element + c) - row.mean) * row.scale;
    const V scaled = load<V>(dy + row.element + c) * load<V>(weight + row.channel + c);
    store(dx + row.element + c,
          (scaled - offset[row.statistic] - normal * slope[row.statistic]) * row.scale);
  }
};

using GroupNormKernels = KernelList<GroupPartials, GroupMeans, GroupNormalize, GroupGradient>;

}  // namespace convoy::kernels
