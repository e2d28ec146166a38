// Pooling over x[n, d, h, w, channel]; images have depth 1. A row of the grid is one position.
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

/// 32-bit, since divisions dominate the index arithmetic. The op checks that the sizes fit.
struct PoolAxis {
  int32_t input;
  int32_t output;
  int32_t kernel;
  int32_t stride;
  int32_t padding;
};

/// A box of positions in one sample.
struct Box {
  int64_t sample;
  int32_t begin[3];
  int32_t end[3];
  int64_t row;
  int32_t position[3];  ///< Of the row itself.
};

struct PoolGeometry {
  PoolAxis axis[3];
  int64_t channels;

  /// The input positions that the output position `row` pools.
  CONVOY_KERNEL Box window_of(int64_t row) const {
    Box box = place(row, axis[0].output, axis[1].output, axis[2].output);
    for (int i = 0; i < 3; ++i) {
      const int32_t first = box.position[i] * axis[i].stride - axis[i].padding;
      box.begin[i] = first > 0 ? first : 0;
      box.end[i] = first + axis[i].kernel < axis[i].input ? first + axis[i].kernel : axis[i].input;
    }
    return box;
  }

  /// The output positions whose windows hold the input position `row`.
  CONVOY_KERNEL Box readers_of(int64_t row) const {
    Box box = place(row, axis[0].input, axis[1].input, axis[2].input);
    for (int i = 0; i < 3; ++i) {
      const int32_t padded = box.position[i] + axis[i].padding;
      const int32_t end = padded / axis[i].stride + 1;
      box.begin[i] = padded < axis[i].kernel ? 0 : (padded - axis[i].kernel) / axis[i].stride + 1;
      box.end[i] = end < axis[i].output ? end : axis[i].output;
    }
    return box;
  }

  CONVOY_KERNEL int64_t input_index(int64_t n, int32_t d, int32_t h, int32_t w) const {
    return (((n * axis[0].input + d) * axis[1].input + h) * axis[2].input + w) * channels;
  }

  CONVOY_KERNEL int64_t output_index(int64_t n, int32_t d, int32_t h, int32_t w) const {
    return (((n * axis[0].output + d) * axis[1].output + h) * axis[2].output + w) * channels;
  }

  /// Tells apart the input positions of any one window. It is a float so that it can sit in a V.
  CONVOY_KERNEL float tap(const int32_t* output, int32_t d, int32_t h, int32_t w) const {
    const int32_t plane = d + axis[0].padding - output[0] * axis[0].stride;
    const int32_t line = h + axis[1].padding - output[1] * axis[1].stride;
    const int32_t column = w + axis[2].padding - output[2] * axis[2].stride;
    return static_cast<float>((plane * axis[1].kernel + line) * axis[2].kernel + column);
  }

 private:
  CONVOY_KERNEL static Box place(int64_t row, uint32_t depth, uint32_t height, uint32_t width) {
    const auto flat = static_cast<uint32_t>(row);
    const uint32_t line = flat / width;
    const uint32_t plane = line / height;
    return {.sample = plane / depth,
            .row = row,
            .position = {static_cast<int32_t>(plane % depth), static_cast<int32_t>(line % height),
                         static_cast<int32_t>(flat % width)}};
  }
};

template <class V>
struct Winner {
  V value;
  V tap;
};

/// The largest of `sign` * x in a window: the first of equals, and a NaN over any number.
template <class V, class T>
CONVOY_KERNEL Winner<V> find_winner(const PoolGeometry& shape, const Box& box, int64_t c,
                                    const T* x, V sign) {
  Winner<V> best{splat<V>(-INFINITY),
                 splat<V>(shape.tap(box.position, box.begin[0], box.begin[1], box.begin[2]))};
  for (int32_t d = box.begin[0]; d < box.end[0]; ++d) {
    for (int32_t h = box.begin[1]; h < box.end[1]; ++h) {
      for (int32_t w = box.begin[2]; w < box.end[2]; ++w) {
        const V value = load<V>(x + shape.input_index(box.sample, d, h, w) + c) * sign;
        // NOLINTNEXTLINE(misc-redundant-expression)
        const auto wins = (value > best.value) | (value != value);
        best.value = select(wins, value, best.value);
        best.tap = select(wins, splat<V>(shape.tap(box.position, d, h, w)), best.tap);
      }
    }
  }
  return best;
}

/// What an input position gets from the windows in `box`, which hold it: the gradient of each that
/// it won or, without `winner`, a share of each.
template <class V, class T>
CONVOY_KERNEL V gather_gradient(const PoolGeometry& shape, const Box& box, int64_t c,
                                const T* winner, const T* dy, float taps) {
  V sum{};
  for (int32_t d = box.begin[0]; d < box.end[0]; ++d) {
    for (int32_t h = box.begin[1]; h < box.end[1]; ++h) {
      for (int32_t w = box.begin[2]; w < box.end[2]; ++w) {
        const int64_t i = shape.output_index(box.sample, d, h, w) + c;
        const int32_t output[3] = {d, h, w};
        const float tap = shape.tap(output, box.position[0], box.position[1], box.position[2]);
        sum += winner == nullptr ? load<V>(dy + i) / taps
                                 : select(load<V>(winner + i) == tap, load<V>(dy + i), V{});
      }
    }
  }
  return sum;
}

/// Also records which tap won.
template <class T>
struct MaxPool {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "max_pool");
  using Stored = T;
  PoolGeometry shape;
  const T* x;
  T* y;
  T* winner;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, y, winner); }
  CONVOY_KERNEL Box locate(int64_t row) const { return shape.window_of(row); }

  template <class V>
  CONVOY_KERNEL void run(const Box& box, int64_t c) const {
    const Winner<V> best = find_winner(shape, box, c, x, splat<V>(1));
    store(y + box.row * shape.channels + c, best.value);
    store(winner + box.row * shape.channels + c, best.tap);
  }
};

/// Padding counts towards the divisor, as in PyTorch.
template <class T>
struct AveragePool {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "average_pool");
  PoolGeometry shape;
  float taps;
  const T* x;
  T* y;

  CONVOY_KERNEL Box locate(int64_t row) const { return shape.window_of(row); }

  template <class V>
  CONVOY_KERNEL void run(const Box& box, int64_t c) const {
    V sum{};
    for (int32_t d = box.begin[0]; d < box.end[0]; ++d) {
      for (int32_t h = box.begin[1]; h < box.end[1]; ++h) {
        for (int32_t w = box.begin[2]; w < box.end[2]; ++w) {
          sum += load<V>(x + shape.input_index(box.sample, d, h, w) + c);
        }
      }
    }
    store(y + box.row * shape.channels + c, sum / taps);
  }
};

/// Each input position gathers from the windows that hold it. Without `winner`, for the average.
template <class T>
struct PoolGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "pool_gradient");
  PoolGeometry shape;
  float taps;
  const T* winner;
  const T* dy;
  T* dx;

  CONVOY_KERNEL Box locate(int64_t row) const { return shape.readers_of(row); }

  template <class V>
  CONVOY_KERNEL void run(const Box& box, int64_t c) const {
    store(dx + box.row * shape.channels + c, gather_gradient<V>(shape, box, c, winner, dy, taps));
  }
};

/// PoolGradient for max pooling whose windows tile the input. Each output position fills its own
/// window, which spares most of the index arithmetic.
template <class T>
struct TiledMaxPoolGradient {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "tiled_max_pool_gradient");
  using Stored = T;
  PoolGeometry shape;
  const T* winner;
  const T* dy;
  T* dx;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(winner, dy, dx); }
  CONVOY_KERNEL Box locate(int64_t row) const { return shape.window_of(row); }

  template <class V>
  CONVOY_KERNEL void run(const Box& box, int64_t c) const {
    const V gradient = load<V>(dy + box.row * shape.channels + c);
    const V won = load<V>(winner + box.row * shape.channels + c);
    V tap{};
    for (int32_t d = box.begin[0]; d < box.end[0]; ++d) {
      for (int32_t h = box.begin[1]; h < box.end[1]; ++h) {
        for (int32_t w = box.begin[2]; w < box.end[2]; ++w) {
          store(dx + shape.input_index(box.sample, d, h, w) + c, select(won == tap, gradient, V{}));
          tap += 1.0F;
        }
      }
    }
  }
};

using PoolKernels = ForEachStorage<MaxPool, AveragePool, PoolGradient, TiledMaxPoolGradient>;

}  // namespace convoy::kernels
