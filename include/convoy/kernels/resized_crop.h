// A box of each stored image, scaled to the output's size with an antialiased bilinear filter.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"

namespace convoy::kernels {

/// Height first, then width.
struct CropBox {
  int32_t corner[2];
  int32_t size[2];
  int32_t flipped;
};

/// One box per column. AttemptRecord k takes block k of the sample's draws, and the flip the block
/// after.
struct ChooseBoxes {
  static constexpr const char* name = "choose_boxes";
  static constexpr int attempts = 10;
  RandomStream random;
  const SlotInfo* slot;
  int32_t stored[2];
  int32_t spare;           ///< How much shorter than the image's a box's sides must be.
  UniformRange area;       ///< In pixels.
  UniformRange log_ratio;  ///< Of width to height.
  CropBox centre;          ///< Without `slot`, and when no attempt fits.
  bool flip;
  CropBox* boxes;

  CONVOY_KERNEL CropBox draw_box(int64_t sample) const {
    for (int attempt = 0; attempt < attempts; ++attempt) {
      const FourWords bits = random.draw(*slot, sample, attempt);
      const float pixels = area.at(bits.word[0]);
      const float ratio = exp(log_ratio.at(bits.word[1]));
      const auto h = static_cast<int32_t>(rint(square_root(pixels / ratio)));
      const auto w = static_cast<int32_t>(rint(square_root(pixels * ratio)));
      if (h < 1 || h > stored[0] - spare || w < 1 || w > stored[1] - spare) continue;
      const int32_t top = below(bits.word[2], stored[0] - h + 1);
      const int32_t left = below(bits.word[3], stored[1] - w + 1);
      return {{top, left}, {h, w}, 0};
    }
    return centre;
  }

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    CropBox box = centre;
    if (slot != nullptr) {
      box = draw_box(sample);
      if (flip) box.flipped = below(random.draw(*slot, sample, attempts).word[0], 2);
    }
    boxes[sample] = box;
  }
};

/// The stored rows or columns that one output row or column mixes.
struct Taps {
  int32_t first;
  int32_t count;
};

/// The filter along one axis.
struct AxisFilter {
  int64_t shown;
  int64_t most_taps;
  Taps* taps;      ///< [sample, shown]
  float* weights;  ///< [sample, shown, most_taps]
};

/// Fills a filter, over the grid (sample, output position). It is a triangle that reaches one pixel
/// to each side, of the box or of the output, whichever is larger, and stops at the box's edge.
struct WeighTaps {
  static constexpr const char* name = "weigh_taps";
  const CropBox* boxes;
  int64_t axis;
  AxisFilter filter;

  CONVOY_KERNEL void run(int64_t sample, int64_t position) const {
    const CropBox& box = boxes[sample];
    const int64_t shown = filter.shown;
    const int64_t size = box.size[axis];
    const int64_t mirrored = axis == 1 && box.flipped != 0 ? shown - 1 - position : position;
    // Counted in 1 / (2 shown) of a stored pixel, all distances are whole, and so exact. Pixel i of
    // the box lies at i * pitch.
    const int64_t pitch = 2 * shown;
    const int64_t middle = (2 * mirrored + 1) * size - shown;
    const int64_t reach = 2 * (size > shown ? size : shown);
    const int64_t first = middle < reach ? 0 : (middle - reach) / pitch + 1;
    const int64_t beyond = (middle + reach - 1) / pitch + 1;
    const int64_t count = (beyond < size ? beyond : size) - first;

    const int64_t index = sample * shown + position;
    float* weights = filter.weights + index * filter.most_taps;
    int64_t total = 0;
    for (int64_t tap = 0; tap < count; ++tap) {
      const int64_t distance = (first + tap) * pitch - middle;
      const int64_t height = reach - (distance < 0 ? -distance : distance);
      weights[tap] = static_cast<float>(height);
      total += height;
    }
    for (int64_t tap = 0; tap < count; ++tap) weights[tap] /= static_cast<float>(total);
    filter.taps[index] = {static_cast<int32_t>(box.corner[axis] + first),
                          static_cast<int32_t>(count)};
  }
};

template <class Pixel>
constexpr const char* resize_boxes_name = sizeof(Pixel) == 1   ? "resize_boxes_u8"
                                          : sizeof(Pixel) == 2 ? "resize_boxes_u16"
                                                               : "resize_boxes_f32";

/// Writes y[n, h, w, all channels], over the grid (line of the output, w).
template <class Pixel>
struct ResizeBoxes {
  static constexpr const char* name = resize_boxes_name<Pixel>;
  const Pixel* x;
  int64_t stored[2];
  int64_t channels;
  AxisFilter down;
  AxisFilter across;
  float scale;
  float* y;

  struct Line {
    const Pixel* from;  ///< The first stored row that it mixes.
    int64_t rows;
    const float* row_weights;
    int64_t first_column;  ///< The sample's place in `across`.
    float* to;
  };

  CONVOY_KERNEL Line locate(int64_t line) const {
    const int64_t sample = line / down.shown;
    const Taps rows = down.taps[line];
    return {x + (sample * stored[0] + rows.first) * stored[1] * channels, rows.count,
            down.weights + line * down.most_taps, sample * across.shown,
            y + line * across.shown * channels};
  }

  /// `Count` adjacent channels from `channel` on, which share the loops and the weights.
  template <int Count>
  CONVOY_KERNEL void mix(const Line& line, int64_t w, int64_t channel) const {
    const Taps columns = across.taps[line.first_column + w];
    const float* weights = across.weights + (line.first_column + w) * across.most_taps;
    float sums[Count] = {};
    for (int64_t row = 0; row < line.rows; ++row) {
      const Pixel* from = line.from + (row * stored[1] + columns.first) * channels + channel;
      for (int64_t tap = 0; tap < columns.count; ++tap, from += channels) {
        const float weight = line.row_weights[row] * weights[tap];
        for (int c = 0; c < Count; ++c) sums[c] += weight * static_cast<float>(from[c]);
      }
    }
    for (int c = 0; c < Count; ++c) line.to[w * channels + channel + c] = sums[c] * scale;
  }

  CONVOY_KERNEL void run(const Line& line, int64_t w) const {
    if (channels == 3) return mix<3>(line, w, 0);
    for (int64_t channel = 0; channel < channels; ++channel) mix<1>(line, w, channel);
  }
};

using ResizedCropKernels = KernelList<ChooseBoxes, WeighTaps, ResizeBoxes<uint8_t>,
                                      ResizeBoxes<uint16_t>, ResizeBoxes<float>>;

}  // namespace convoy::kernels
