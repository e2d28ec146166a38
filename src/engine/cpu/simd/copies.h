// Copies between any storage type and the padded fp32 rows that products take.
#pragma once

#include "vector.h"

namespace convoy::cpu::simd {

/// The first `count` lanes, which may be none or more than all, and zeros after them.
template <class T>
CONVOY_KERNEL Vector load_first(const T* source, int64_t count) {
  if (count >= lanes) return load(source);
#if CONVOY_LANES == 16
  if constexpr (std::is_same_v<T, float>) {
    return _mm512_maskz_loadu_ps(count > 0 ? (1U << count) - 1 : 0, source);
  }
#endif
  T padded[lanes] = {};
  for (int64_t i = 0; i < count; ++i) padded[i] = source[i];
  return load(padded);
}

static constexpr int64_t whole_vectors(int64_t count) {
  return (count + product_lanes - 1) / product_lanes * product_lanes;
}

template <class T>
static void copy_rows(const MatrixPart& part, float* to, int64_t to_row) {
  const MatrixPart from = part;
  for (int64_t row = 0; row < from.rows; ++row, to += to_row) {
    const T* line = static_cast<const T*>(from.first) + row * from.row;
    for (int64_t i = 0; i < whole_vectors(from.columns); i += lanes) {
      store(to + i, load_first(line + i, from.columns - i));
    }
  }
}

template <class T>
static void transpose_rows(const MatrixPart& part, float* to, int64_t to_row) {
  const MatrixPart from = part;
  for (int64_t row = 0; row < whole_vectors(from.rows); row += lanes) {
    for (int64_t column = 0; column < from.columns; column += lanes) {
      const T* corner = static_cast<const T*>(from.first) + row * from.row + column;
      Vector block[lanes];
      CONVOY_UNROLLED
      for (int i = 0; i < lanes; ++i) {
        block[i] = row + i < from.rows ? load_first(corner + i * from.row, from.columns - column)
                                       : Vector{};
      }
      transpose(block);
      CONVOY_UNROLLED
      for (int i = 0; i < lanes; ++i) {
        if (column + i < from.columns) store(to + (column + i) * to_row + row, block[i]);
      }
    }
  }
}

template <class T>
static void round_rows(const float* from, int64_t from_row, const MatrixPart& part) {
  const MatrixPart to = part;
  for (int64_t row = 0; row < to.rows; ++row, from += from_row) {
    T* line = static_cast<T*>(const_cast<void*>(to.first)) + row * to.row;
    int64_t i = 0;
    for (; i + lanes <= to.columns; i += lanes) store(line + i, load(from + i));
    for (; i < to.columns; ++i) store(line + i, from[i]);
  }
}

}  // namespace convoy::cpu::simd
