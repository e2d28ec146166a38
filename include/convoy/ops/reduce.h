// Sums whose order depends on the shape alone, on any engine.
#pragma once

#include "convoy/kernels/reduce.h"
#include "convoy/ops/storage.h"

namespace convoy::ops {

/// Emits totals[k][c] = scale * the sum over rows of x[row, k, c].
void sum_columns(CommandList& list, const float* x, int64_t rows, int64_t columns,
                 const std::vector<float*>& totals, float scale = 1);

/// The same for the terms (see kernels::SumChunks) of a [rows, columns] matrix.
template <class Terms>
void sum_terms(CommandList& list, const Terms& terms, int64_t rows, int64_t columns,
               const std::vector<float*>& totals, float scale = 1) {
  const int64_t chunks = ceil_div(rows, kernels::rows_per_chunk);
  float* partials = list.take_floats(chunks * Terms::count * columns);
  list.map(kernels::SumChunks<Terms>{terms, rows, columns, partials}, chunks, columns,
           kernels::rows_per_chunk);
  sum_columns(list, partials, chunks, columns, totals, scale);
}

/// sum_columns() for narrow floats.
template <kernels::Narrow T>
void sum_columns(CommandList& list, const T* x, int64_t rows, int64_t columns,
                 const std::vector<float*>& totals, float scale = 1) {
  sum_terms(list, kernels::Values<T>{x}, rows, columns, totals, scale);
}

}  // namespace convoy::ops
