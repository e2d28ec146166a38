// Stored pixels to normalised floats, cropped and flipped on the way.
#pragma once

#include "convoy/kernels/random.h"

namespace convoy::kernels {

/// Which part of its stored image a sample shows.
struct View {
  int32_t corner[3];  ///< Depth, height, width; negative in the padding.
  bool is_flipped[3];
};

/// One view per column. Without `slot` it is the centre, unflipped.
struct ChooseViews {
  static constexpr const char* name = "choose_views";
  RandomStream random;
  const SlotInfo* slot;
  int32_t lowest[3];   ///< The smallest corner allowed.
  int32_t choices[3];  ///< How many corners there are along each axis.
  bool may_flip[3];
  View* views;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    View view{};
    for (int i = 0; i < 3; ++i) view.corner[i] = lowest[i] + (choices[i] - 1) / 2;
    if (slot != nullptr) {
      const FourWords bits = random.draw(*slot, sample, 0);
      for (int i = 0; i < 3; ++i) view.corner[i] = lowest[i] + below(bits.word[i], choices[i]);
      // The last word's three highest bits are for w, h and d.
      for (int i = 0; i < 3; ++i) {
        view.is_flipped[i] = may_flip[i] && (bits.word[3] >> (29 + i) & 1) != 0;
      }
    }
    views[sample] = view;
  }
};

template <class Pixel>
constexpr const char* load_images_name = sizeof(Pixel) == 1   ? "load_images_u8"
                                         : sizeof(Pixel) == 2 ? "load_images_u16"
                                                              : "load_images_f32";

/// Writes one channel of y[n, d, h, w, channel], over the grid (line of the output, w). Padding is
/// a stored value, so it is normalised like any pixel.
template <class Pixel>
struct LoadImages {
  static constexpr const char* name = load_images_name<Pixel>;
  const Pixel* x;
  const View* views;
  int64_t stored[3];
  int64_t shown[3];
  int64_t channels;
  int64_t channel;
  float padding;
  float scale;
  float shift;
  float* y;

  struct Line {
    const Pixel* from;  ///< Null in the padding.
    int64_t first;
    int64_t direction;
    float* to;
  };

  /// The stored position that `view` shows at `position` of an axis.
  CONVOY_KERNEL int64_t source_of(const View& view, int axis, int64_t position) const {
    return view.corner[axis] + (view.is_flipped[axis] ? shown[axis] - 1 - position : position);
  }

  CONVOY_KERNEL Line locate(int64_t line) const {
    const int64_t plane = line / shown[1];
    const int64_t sample = plane / shown[0];
    const View view = views[sample];
    const int64_t d = source_of(view, 0, plane % shown[0]);
    const int64_t h = source_of(view, 1, line % shown[1]);
    const bool inside = d >= 0 && d < stored[0] && h >= 0 && h < stored[1];
    const int64_t start = ((sample * stored[0] + d) * stored[1] + h) * stored[2] * channels;
    return {inside ? x + start + channel : nullptr, source_of(view, 2, 0),
            view.is_flipped[2] ? -1 : 1, y + line * shown[2] * channels + channel};
  }

  CONVOY_KERNEL void run(const Line& line, int64_t w) const {
    const int64_t source = line.first + line.direction * w;
    const bool inside = line.from != nullptr && source >= 0 && source < stored[2];
    const float pixel = inside ? static_cast<float>(line.from[source * channels]) : padding;
    line.to[w * channels] = pixel * scale + shift;
  }
};

using ImageKernels =
    KernelList<ChooseViews, LoadImages<uint8_t>, LoadImages<uint16_t>, LoadImages<float>>;

}  // namespace convoy::kernels
