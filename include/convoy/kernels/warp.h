// Turning and scaling each sample of x[n, d, h, w, channel] about its centre. Images have depth 1.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"

namespace convoy::kernels {

/// How one sample is moved.
struct SampleWarp {
  /// It takes a shown position to its source. Both are (d, h, w), measured from the centre.
  float matrix[3][3];
  int32_t is_moved;
  float shift[3];  ///< It is added to the source.
};

/// A random amount that some of the samples apply along some of the axes.
struct WarpDraw {
  RandomStream random;
  float probability;
  UniformRange amount;
  bool axes[3];
};

/// One warp per column. A sample's first three words give its angles about d, h and w, or the first
/// gives its factor. The fourth word says whether it gets them.
struct ChooseWarps {
  static constexpr const char* name = "choose_warps";
  const SlotInfo* slot;
  WarpDraw rotation;  ///< In degrees.
  WarpDraw scaling;
  SampleWarp* warps;

  /// About d, a positive angle turns each slice anticlockwise. The other axes follow in a cycle.
  CONVOY_KERNEL static void turn(SampleWarp& warp, int axis, SinCos<> angle) {
    float* first = warp.matrix[(axis + 1) % 3];
    float* second = warp.matrix[(axis + 2) % 3];
    for (int k = 0; k < 3; ++k) {
      const float turned = angle.cosine * first[k] + angle.sine * second[k];
      second[k] = angle.cosine * second[k] - angle.sine * first[k];
      first[k] = turned;
    }
  }

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const FourWords angles = rotation.random.draw(*slot, sample, 0);
    const FourWords factor = scaling.random.draw(*slot, sample, 0);
    const bool is_turned = unit_interval(angles.word[3]) < rotation.probability;
    const bool is_scaled = unit_interval(factor.word[3]) < scaling.probability;
    SampleWarp warp{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, is_turned || is_scaled ? 1 : 0, {}};
    for (int axis = 2; axis >= 0; --axis) {
      if (!is_turned || !rotation.axes[axis]) continue;
      turn(warp, axis, sincos_degrees(rotation.amount.at(angles.word[axis])));
    }
    for (int axis = 0; axis < 3; ++axis) {
      if (!is_scaled || !scaling.axes[axis]) continue;
      for (float& entry : warp.matrix[axis]) entry /= scaling.amount.at(factor.word[0]);
    }
    warps[sample] = warp;
  }
};

/// Writes y[n, d, h, w, all channels], over the grid (line, w).
struct WarpImages {
  static constexpr const char* name = "warp_images";
  const float* x;
  const SampleWarp* warps;
  int64_t size[3];
  int64_t channels;
  bool is_linear;
  float outside;  ///< The value of all positions beyond the sample's edges.
  float* y;

  struct Line {
    const float* sample;
    int64_t first;  ///< The line's first element, in x and in y.
    bool is_moved;
    float middle[3];  ///< The source of the line's middle, measured from the centre.
    float step[3];    ///< How far the source moves from one column to the next.
  };

  CONVOY_KERNEL float from_centre(int64_t position, int axis) const {
    return static_cast<float>(position) - centre(axis);
  }

  CONVOY_KERNEL float centre(int axis) const { return static_cast<float>(size[axis] - 1) / 2; }

  CONVOY_KERNEL Line locate(int64_t index) const {
    const int64_t plane = index / size[1];
    const int64_t sample = plane / size[0];
    const float deep = from_centre(plane - sample * size[0], 0);
    const float down = from_centre(index - plane * size[1], 1);
    const SampleWarp& warp = warps[sample];
    const int64_t length = size[2] * channels;
    Line line{x + sample * size[0] * size[1] * length, index * length, warp.is_moved != 0, {}, {}};
    for (int i = 0; i < 3; ++i) {
      line.middle[i] = warp.matrix[i][0] * deep + warp.matrix[i][1] * down + warp.shift[i];
      line.step[i] = warp.matrix[i][2];
    }
    return line;
  }

  CONVOY_KERNEL float value(const float* channel, int64_t d, int64_t h, int64_t w) const {
    const bool inside = d >= 0 && d < size[0] && h >= 0 && h < size[1] && w >= 0 && w < size[2];
    return inside ? channel[((d * size[1] + h) * size[2] + w) * channels] : outside;
  }

  /// A neighbour that has no share is left out, since it may be NaN.
  CONVOY_KERNEL static float blend(float own, float neighbour, float share) {
    return share == 0 ? own : own * (1 - share) + neighbour * share;
  }

  /// Interpolates within the slice `d`, from the height and width of `corner`.
  CONVOY_KERNEL float in_slice(const float* channel, int64_t d, const int64_t* corner,
                               const float* share) const {
    const int64_t h = corner[1];
    const int64_t w = corner[2];
    return blend(blend(value(channel, d, h, w), value(channel, d, h, w + 1), share[2]),
                 blend(value(channel, d, h + 1, w), value(channel, d, h + 1, w + 1), share[2]),
                 share[1]);
  }

  CONVOY_KERNEL void run(const Line& line, int64_t column) const {
    const int64_t first = line.first + column * channels;
    if (!line.is_moved) {
      CONVOY_ROLLED
      for (int64_t c = 0; c < channels; ++c) y[first + c] = x[first + c];
      return;
    }
    int64_t corner[3];
    float share[3];
    for (int i = 0; i < 3; ++i) {
      const float source = (line.step[i] * from_centre(column, 2) + line.middle[i]) + centre(i);
      // Ties for the nearest all go one way. A quarter turn of a 4x5 image has nothing but ties.
      corner[i] = round_down(is_linear ? source : source + 0.5F);
      share[i] = source - static_cast<float>(corner[i]);
    }
    CONVOY_ROLLED
    for (int64_t c = 0; c < channels; ++c) {
      const float* channel = line.sample + c;
      y[first + c] = is_linear ? interpolated(channel, corner, share)
                               : value(channel, corner[0], corner[1], corner[2]);
    }
  }

  CONVOY_KERNEL float interpolated(const float* channel, const int64_t* corner,
                                   const float* share) const {
    const float front = in_slice(channel, corner[0], corner, share);
    if (share[0] == 0) return front;
    return blend(front, in_slice(channel, corner[0] + 1, corner, share), share[0]);
  }
};

using WarpKernels = KernelList<ChooseWarps, WarpImages>;

}  // namespace convoy::kernels
