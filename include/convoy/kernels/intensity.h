// Random changes to the intensities of x[sample, position, channel], whatever their range.
#pragma once

#include "convoy/kernels/noise.h"
#include "convoy/kernels/reducer.h"
#include "convoy/kernels/strided.h"

namespace convoy::kernels {

/// One amount per column. A sample's first word gives the amount, its second picks one of the two
/// ranges, and its fourth says whether the sample is changed at all.
struct ChooseAmounts {
  static constexpr const char* name = "choose_amounts";
  RandomStream random;
  const SlotInfo* slot;
  float probability;
  UniformRange ranges[2];
  float neutral;  ///< The amount of a sample that stays as it is.
  float* amounts;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const FourWords bits = random.draw(*slot, sample, 0);
    const UniformRange range = below(bits.word[1], 2) == 0 ? ranges[0] : ranges[1];
    amounts[sample] = unit_interval(bits.word[3]) < probability ? range.at(bits.word[0]) : neutral;
  }
};

/// Adds normal noise, over the grid (sample, group of four elements).
struct AddNoise {
  static constexpr const char* name = "add_noise";
  RandomStream random;
  const SlotInfo* slot;
  const float* deviations;  ///< One for each sample.
  int64_t sample_size;
  const float* x;
  float* y;

  CONVOY_KERNEL void run(int64_t sample, int64_t group) const {
    const int64_t first = sample * sample_size + 4 * group;
    const int64_t count = at_most(4, sample_size - 4 * group);
    const float deviation = deviations[sample];
    if (deviation == 0) {
      for (int64_t k = 0; k < count; ++k) y[first + k] = x[first + k];
      return;
    }
    const FourNormals noise = normals_from(random.draw(*slot, sample, group));
    for (int k = 0; k < 4; ++k) {
      if (k < count) y[first + k] = x[first + k] + deviation * noise.value[k];
    }
  }
};

/// The tensor seen as [sample * channel, position].
struct ChannelPlanes {
  int64_t positions;
  int64_t channels;

  CONVOY_KERNEL int64_t first_element(int64_t plane) const {
    return plane / channels * positions * channels + plane % channels;
  }
};

/// The state of a minimum and a maximum.
struct Extremes {
  enum { lowest, highest, terms };

  template <class V>
  CONVOY_KERNEL static void merge(Partial<V, Extremes>& a, const Partial<V, Extremes>& b) {
    a = {{smaller(a[lowest], b[lowest]), larger(a[highest], b[highest])}};
  }
};

/// Finds the range of each plane.
struct PlaneRanges {
  static constexpr const char* name = "plane_ranges";
  static constexpr Direction direction = Direction::along_rows;
  using State = Extremes;
  ChannelPlanes planes;
  const float* x;
  UniformRange* ranges;

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    const float* plane = x + planes.first_element(run.row);
    Partial<V, State> range{{splat<V>(INFINITY), splat<V>(-INFINITY)}};
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) {
      const V value = gather<V>(plane + run.column_of(i) * planes.channels, planes.channels);
      State::merge(range, Partial<V, State>{{value, value}});
    }
    return range;
  }

  CONVOY_KERNEL void finish(int64_t plane, const Partial<float, State>& total) const {
    ranges[plane] = {total[State::lowest], total[State::highest]};
  }
};

/// Raises each value, as a share of its plane's range, to its sample's power. The grid is (plane,
/// position).
struct AdjustGamma {
  static constexpr const char* name = "adjust_gamma";
  ChannelPlanes planes;
  const float* exponents;  ///< One for each sample.
  const UniformRange* ranges;
  const float* x;
  float* y;

  struct Plane {
    int64_t first;
    float exponent;
    float low;
    float span;
  };

  CONVOY_KERNEL Plane locate(int64_t plane) const {
    const UniformRange range = ranges[plane];
    return {planes.first_element(plane), exponents[plane / planes.channels], range.low,
            range.high - range.low};
  }

  template <class V>
  CONVOY_KERNEL static V power(V base, float exponent) {
    if constexpr (std::is_class_v<V>) {
      // A GPU's vector has no integer lanes, which log() needs.
      for (int lane = 0; lane < width<V>; ++lane) base[lane] = power(base[lane], exponent);
      return base;
    } else {
      return exp(log(base) * exponent);
    }
  }

  template <class V>
  CONVOY_KERNEL void run(const Plane& plane, int64_t position) const {
    const int64_t i = plane.first + position * planes.channels;
    V value = gather<V>(x + i, planes.channels);
    if (plane.exponent != 1 && plane.span > 0) {
      value = power<V>((value - plane.low) / plane.span, plane.exponent) * plane.span + plane.low;
    }
    scatter(y + i, planes.channels, value);
  }
};

using IntensityKernels = KernelList<ChooseAmounts, AddNoise, PlaneRanges, AdjustGamma>;

}  // namespace convoy::kernels
