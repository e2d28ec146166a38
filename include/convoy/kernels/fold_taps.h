// Moves a window's taps into the channels, for an input with too few channels for tensor cores.
// Only the CUDA engine compiles it.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// Copies the windows of x[n, d, h, w, channel] to y[n, d', h', w', (tap, channel)], whose last
/// axis is filled up with zeros. An axis that is to stay as it is has a kernel of 1. The elements
/// have 16 bits. A row of the grid is a position of y, and a column is a Group.
struct FoldTaps {
  static constexpr const char* name = "fold_taps";
  static constexpr int group_size = widest_access / sizeof(uint16_t);

  struct alignas(widest_access) Group {
    uint32_t pair[group_size / 2];
  };

  struct Axis {
    uint32_t input;
    uint32_t output;
    uint32_t kernel;
    uint32_t stride;
    uint32_t padding;
    uint32_t dilation;
  };

  const uint16_t* x;
  Group* y;
  Axis axes[3];
  uint32_t channels;
  uint32_t groups;  ///< At one position of y.

  CONVOY_KERNEL void run(int64_t row, int64_t group) const {
    // A coordinate in the padding wraps around, and so is too large.
    uint32_t corner[3];
    uint32_t tap[3];
    auto sample = static_cast<uint32_t>(row);
    const auto first = static_cast<uint32_t>(group) * group_size;
    uint32_t channel = first % channels;
    uint32_t taps_before = first / channels;
    for (int a = 2; a >= 0; --a) {
      corner[a] = sample % axes[a].output * axes[a].stride - axes[a].padding;
      sample /= axes[a].output;
      tap[a] = a > 0 ? taps_before % axes[a].kernel : taps_before;
      taps_before /= axes[a].kernel;
    }
    Group values{};
    for (int i = 0; i < group_size; ++i) {
      values.pair[i / 2] |= element_at(sample, corner, tap, channel) << (i % 2 * 16);
      advance(tap, channel);
    }
    y[row * groups + group] = values;
  }

 private:
  /// Beyond the window's last tap, the outermost tap goes on counting.
  CONVOY_KERNEL void advance(uint32_t (&tap)[3], uint32_t& channel) const {
    if (++channel < channels) return;
    channel = 0;
    if (++tap[2] < axes[2].kernel) return;
    tap[2] = 0;
    if (++tap[1] < axes[1].kernel) return;
    tap[1] = 0;
    ++tap[0];
  }

  CONVOY_KERNEL uint32_t element_at(uint32_t sample, const uint32_t (&corner)[3],
                                    const uint32_t (&tap)[3], uint32_t channel) const {
    uint32_t position = sample;
    bool is_inside = tap[0] < axes[0].kernel;
    for (int a = 0; a < 3; ++a) {
      const uint32_t at = corner[a] + tap[a] * axes[a].dilation;
      is_inside &= at < axes[a].input;
      position = position * axes[a].input + at;
    }
    const uint32_t element = position * channels + channel;
    return is_inside ? x[element] : 0;
  }
};

}  // namespace convoy::kernels
