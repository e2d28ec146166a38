// Column sums in an order that only the shape decides: chunks of rows first, then their sums.
#pragma once

#include "convoy/kernels/narrow.h"

namespace convoy::kernels {

constexpr int64_t rows_per_chunk = 64;

/// partials[chunk, k, c] = the sum of the kth term over the chunk's rows, on the grid (chunk, c).
/// Terms has `name`, `count`, and add_to(sums, element, c), which adds its terms at the flat index
/// `element` to sums[0..count).
template <class Terms>
struct SumChunks {
  static constexpr const char* name = Terms::name;
  Terms terms;
  int64_t rows;
  int64_t columns;
  float* partials;

  template <class V>
  CONVOY_KERNEL void run(int64_t chunk, int64_t c) const {
    int64_t row = chunk * rows_per_chunk;
    const int64_t end = row + rows_per_chunk < rows ? row + rows_per_chunk : rows;
    // Two running sums hide the latency of an addition.
    V even[Terms::count] = {};
    V odd[Terms::count] = {};
    for (; row + 1 < end; row += 2) {
      terms.add_to(even, row * columns + c, c);
      terms.add_to(odd, (row + 1) * columns + c, c);
    }
    if (row < end) terms.add_to(even, row * columns + c, c);
    for (int k = 0; k < Terms::count; ++k) {
      store(partials + (chunk * Terms::count + k) * columns + c, even[k] + odd[k]);
    }
  }
};

template <class T>
struct Values {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "sum_values");
  static constexpr int count = 1;
  const T* x;

  template <class V>
  CONVOY_KERNEL void add_to(V* sums, int64_t element, int64_t /*c*/) const {
    sums[0] += load<V>(x + element);
  }
};

/// y[group, c] = scale * the sum of x[group, 0..rows, first + c], row by row.
struct SumRows {
  static constexpr const char* name = "sum_rows";
  const float* x;
  int64_t rows;
  int64_t x_width;
  int64_t first;
  float* y;
  int64_t y_width;
  float scale;

  template <class V>
  CONVOY_KERNEL void run(int64_t group, int64_t c) const {
    const float* column = x + group * rows * x_width + first + c;
    V sum{};
    for (int64_t row = 0; row < rows; ++row) sum += load<V>(column + row * x_width);
    store(y + group * y_width + c, sum * scale);
  }
};

template <class T>
using SumValues = SumChunks<Values<T>>;

using ReduceKernels = decltype(ForEachStorage<SumValues>() + KernelList<SumRows>());

}  // namespace convoy::kernels
