// Batch norm, ReLU and max pooling in one pass, for windows that tile the input. The two full-size
// tensors between them are never stored. A row of the grid is one output position.
#pragma once

#include "convoy/kernels/reduce.h"

namespace convoy::kernels {

/// Where each window's elements lie in x[n, d, h, w, channel].
struct Tiles {
  static constexpr int most_taps = 9;

  uint32_t across;  ///< Windows along a line of x.
  uint32_t down;    ///< Windows down a plane of x.
  uint32_t kernel[3];
  int32_t channels;
  int32_t taps;
  int32_t offsets[most_taps];  ///< From a window's first element.

  struct Window {
    int64_t corner;
    int64_t output;
  };

  CONVOY_KERNEL Window window_of(int64_t row) const {
    const uint32_t band = static_cast<uint32_t>(row) / across;
    const int64_t plane = int64_t{band / down} * kernel[0];
    const int64_t line = (plane * down + band % down) * kernel[1];
    const int64_t column = static_cast<uint32_t>(row) % across;
    return {(line * across + column) * kernel[2] * channels, row * channels};
  }
};

template <class T>
struct NormReluPool {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "norm_relu_pool");
  Tiles tiles;
  const T* x;
  const float* mean;
  const float* scale;
  const float* bias;
  T* y;
  T* winner;     ///< The tap that y came from, or -1 where ReLU cut it off.
  T* deviation;  ///< That tap's x - mean.

  CONVOY_KERNEL Tiles::Window locate(int64_t row) const { return tiles.window_of(row); }

  template <class V>
  CONVOY_KERNEL void run(Tiles::Window window, int64_t c) const {
    const V centre = load<V>(mean + c);
    const V factor = load<V>(scale + c);
    const V shift = load<V>(bias + c);
    V best{};
    V best_tap = splat<V>(-1);
    V best_deviation{};
    V tap{};
    for (int32_t i = 0; i < tiles.taps; ++i, tap += 1.0F) {
      const V apart = load<V>(x + window.corner + tiles.offsets[i] + c) - centre;
      const V value = apart * factor + shift;
      // A NaN in x spoils the mean, and so every tap. It then wins each time, and survives.
      const auto loses = value <= best;
      best = select(loses, best, value);
      best_tap = select(loses, best_tap, tap);
      best_deviation = select(loses, best_deviation, apart);
    }
    store(y + window.output + c, best);
    store(winner + window.output + c, best_tap);
    store(deviation + window.output + c, best_deviation);
  }
};

/// NormGradientTerms, over the winners alone: the gradient is zero everywhere else.
template <class T>
struct WinnerTerms {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "sum_winner_terms");
  static constexpr int count = 2;
  const T* winner;
  const T* deviation;
  const T* dy;

  template <class V>
  CONVOY_KERNEL void add_to(V* sums, int64_t element, int64_t /*c*/) const {
    const V gradient = select(load<V>(winner + element) < 0.0F, V{}, load<V>(dy + element));
    sums[0] += gradient;
    sums[1] += gradient * load<V>(deviation + element);
  }
};

template <class T>
struct NormReluPoolGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "norm_relu_pool_gradient");
  Tiles tiles;
  const T* x;
  const T* dy;
  const T* winner;
  const float* mean;
  const float* scale;
  const float* offset;
  const float* slope;
  T* dx;

  CONVOY_KERNEL Tiles::Window locate(int64_t row) const { return tiles.window_of(row); }

  template <class V>
  CONVOY_KERNEL void run(Tiles::Window window, int64_t c) const {
    const V gradient = load<V>(dy + window.output + c);
    const V won = load<V>(winner + window.output + c);
    const V centre = load<V>(mean + c);
    const V factor = load<V>(scale + c);
    const V average = load<V>(offset + c);
    const V tilt = load<V>(slope + c);
    V tap{};
    for (int32_t i = 0; i < tiles.taps; ++i, tap += 1.0F) {
      const int64_t at = window.corner + tiles.offsets[i] + c;
      const V explained = (load<V>(x + at) - centre) * tilt;
      store(dx + at, (select(won == tap, gradient, V{}) - average - explained) * factor);
    }
  }
};

template <class T>
using SumWinnerTerms = SumChunks<WinnerTerms<T>>;

using NormReluPoolKernels = ForEachStorage<NormReluPool, SumWinnerTerms, NormReluPoolGradient>;

}  // namespace convoy::kernels
