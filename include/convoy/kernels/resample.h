// A sparse linear map along the middle axis of x[outer, position, inner].
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

/// Over the grid (outer * outputs, inner). With the transposed map's table, it is its own gradient.
template <class T>
struct Resample {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "resample");
  using Stored = T;
  /// [output, tap, 2]: a position and its weight. A weight of zero ends an output's taps.
  const float* table;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
  int64_t inner;
  const T* x;
  T* y;

  struct Row {
    const float* taps;
    const T* from;
    T* to;
  };

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, y); }

  CONVOY_KERNEL Row locate(int64_t row) const {
    const int64_t outer = row / outputs;
    return {table + (row - outer * outputs) * taps * 2, x + outer * inputs * inner,
            y + row * inner};
  }

  template <class V>
  CONVOY_KERNEL void run(const Row& row, int64_t c) const {
    V sum{};
    CONVOY_ROLLED
    for (const float* tap = row.taps; tap < row.taps + 2 * taps && tap[1] != 0; tap += 2) {
      sum += load<V>(row.from + static_cast<int32_t>(tap[0]) * inner + c) * tap[1];
    }
    store(row.to + c, sum);
  }
};

using ResampleKernels = ForEachStorage<Resample>;

}  // namespace convoy::kernels
