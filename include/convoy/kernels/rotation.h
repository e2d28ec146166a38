// Turning each image about its centre. The corners that come into view are zero.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"

namespace convoy::kernels {

/// One angle per column, from the sample's first word.
struct ChooseAngles {
  static constexpr const char* name = "choose_angles";
  RandomStream random;
  const SlotInfo* slot;
  UniformRange degrees;
  SinCos<>* angles;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    angles[sample] = sincos_degrees(degrees.at(random.draw(*slot, sample, 0).word[0]));
  }
};

/// Writes y[n, h, w, all channels], over the grid (line, w). Positive angles turn anticlockwise.
struct RotateImages {
  static constexpr const char* name = "rotate_images";
  const float* x;
  const SinCos<>* angles;
  int64_t size[2];  ///< Height, width.
  int64_t channels;
  bool bilinear;
  float* y;

  struct Line {
    const float* image;
    SinCos<> angle;
    float down;  ///< From the centre.
    float* to;
  };

  CONVOY_KERNEL float centre(int axis) const { return static_cast<float>(size[axis] - 1) / 2; }

  CONVOY_KERNEL Line locate(int64_t line) const {
    const int64_t sample = line / size[0];
    return {x + sample * size[0] * size[1] * channels, angles[sample],
            static_cast<float>(line - sample * size[0]) - centre(0), y + line * size[1] * channels};
  }

  /// Null outside the image.
  CONVOY_KERNEL const float* pixel(const Line& line, int64_t h, int64_t w) const {
    const bool inside = h >= 0 && h < size[0] && w >= 0 && w < size[1];
    return inside ? line.image + (h * size[1] + w) * channels : nullptr;
  }

  CONVOY_KERNEL static float value(const float* pixel, int64_t c) {
    return pixel != nullptr ? pixel[c] : 0.0F;
  }

  CONVOY_KERNEL void run(const Line& line, int64_t column) const {
    const float across = static_cast<float>(column) - centre(1);
    const float source_h = (line.angle.sine * across + line.angle.cosine * line.down) + centre(0);
    const float source_w = (line.angle.cosine * across - line.angle.sine * line.down) + centre(1);
    float* to = line.to + column * channels;
    if (!bilinear) {
      // Ties all go one way. A quarter turn of a 4x5 image has nothing but ties.
      const float* nearest = pixel(line, round_down(source_h + 0.5F), round_down(source_w + 0.5F));
      for (int64_t c = 0; c < channels; ++c) to[c] = value(nearest, c);
      return;
    }
    const int64_t h = round_down(source_h);
    const int64_t w = round_down(source_w);
    const float lower = source_h - static_cast<float>(h);
    const float right = source_w - static_cast<float>(w);
    const float* around[4] = {pixel(line, h, w), pixel(line, h, w + 1), pixel(line, h + 1, w),
                              pixel(line, h + 1, w + 1)};
    for (int64_t c = 0; c < channels; ++c) {
      const float top = value(around[0], c) * (1 - right) + value(around[1], c) * right;
      const float bottom = value(around[2], c) * (1 - right) + value(around[3], c) * right;
      to[c] = top * (1 - lower) + bottom * lower;
    }
  }
};

using RotationKernels = KernelList<ChooseAngles, RotateImages>;

}  // namespace convoy::kernels
