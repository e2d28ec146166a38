// Kernels for drawing text a token at a time.
#pragma once

#include "convoy/kernels/sums.h"

namespace convoy::kernels {

/// cache[*first_row + row, c] = x[row, c]. Rows that would lie beyond the cache are left out.
struct WriteRows {
  static constexpr const char* name = "write_rows";
  const float* x;
  const int32_t* first_row;
  int64_t cache_rows;
  int64_t columns;
  float* cache;

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    const int64_t place = *first_row + row;
    if (place < cache_rows) store(cache + place * columns + c, load<V>(x + row * columns + c));
  }
};

/// y[row] = the sum over c of weight[row, c] * x[c], plus bias[row].
template <class T>
struct MatrixVector {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "matrix_vector");
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<1>;
  using Stored = T;
  const T* weight;
  const float* x;
  const float* bias;  ///< Null for none.
  float* y;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(weight, x); }

  /// A sum may take its terms in any fixed order. Each 16 lanes take one stretch of the row, so
  /// that a CPU reads the weights in the order of their addresses, which is twice as fast.
  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    constexpr int64_t together = 16;
    const int64_t skipped = (run.column & (run.stride - 1) & -together) * (run.count - 1);
    const int64_t step = at_most(run.stride, together);
    const T* weights = weight + run.element + skipped;
    const float* features = x + run.column + skipped;
    V sum{};
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) {
#ifndef __CUDA_ARCH__
      constexpr int64_t prefetched_bytes = 4096;
      __builtin_prefetch(weights + i * step + prefetched_bytes / sizeof(T));
#endif
      sum += load<V>(weights + i * step) * load<V>(features + i * step);
    }
    return {{sum}};
  }

  CONVOY_KERNEL void finish(int64_t row, const Partial<float, State>& sum) const {
    y[row] = bias != nullptr ? sum[0] + bias[row] : sum[0];
  }
};

using DecodingKernels = decltype(ForEachStorage<MatrixVector>() + KernelList<WriteRows>());

}  // namespace convoy::kernels
