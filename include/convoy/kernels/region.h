// A box in each sample of x[sample, d, h, w, channel], for kernels over the grid (line, element of
// the line). An image has a depth of 1.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// Half-open ranges of depth, height and width. It is empty by default.
struct Region {
  int32_t begin[3];
  int32_t end[3];
};

/// The elements that share a sample, a depth and a height.
struct RegionLine {
  int64_t sample;
  int64_t first;  ///< Its first element's place in the sample.
  int64_t begin;  ///< The range of its elements that lie in the region.
  int64_t end;

  CONVOY_KERNEL bool covers(int64_t column) const { return column >= begin && column < end; }
};

struct RegionGrid {
  int64_t size[3];  ///< Depth, height, width.
  int64_t channels;
  const Region* regions;  ///< [sample]. Null: all are empty.

  CONVOY_KERNEL int64_t lines() const { return size[0] * size[1]; }
  CONVOY_KERNEL int64_t columns() const { return size[2] * channels; }
  CONVOY_KERNEL int64_t sample_size() const { return lines() * columns(); }

  CONVOY_KERNEL RegionLine locate(int64_t row) const {
    const int64_t sample = row / lines();
    const int64_t line = row - sample * lines();
    const int64_t d = line / size[1];
    const int64_t h = line - d * size[1];
    const Region region = regions != nullptr ? regions[sample] : Region{};
    const bool is_crossed =
        d >= region.begin[0] && d < region.end[0] && h >= region.begin[1] && h < region.end[1];
    return {sample, line * columns(), region.begin[2] * channels,
            is_crossed ? region.end[2] * channels : 0};
  }
};

}  // namespace convoy::kernels
