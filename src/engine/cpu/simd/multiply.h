// Matrix products, in tiles whose sums stay in registers.
#pragma once

#include "vector.h"

namespace convoy::cpu::simd {

constexpr int most_vectors = lanes == 16 ? 4 : 2;

/// As many as the registers hold beside a row of b, or the processor has pointers for.
static constexpr int most_rows(int vectors) {
  return vectors == most_vectors ? 6 : 8;
}

template <int rows, int vectors>
CONVOY_KERNEL void add_run(const Product& p, const float* a, const float* b,
                           Vector (&sums)[rows][vectors]) {
  const int64_t a_row = p.a_row;
  const int64_t a_column = p.a_column;
  const int64_t b_row = p.b_row;
  int64_t left = p.k;
  do {
    Vector factors[vectors];
    CONVOY_UNROLLED
    for (int64_t v = 0; v < vectors; ++v) factors[v] = load(b + v * lanes);
    CONVOY_UNROLLED
    for (int r = 0; r < rows; ++r) {
      CONVOY_UNROLLED
      for (int64_t v = 0; v < vectors; ++v)
        sums[r][v] = fused(a[r * a_row], factors[v], sums[r][v]);
    }
    a += a_column;
    b += b_row;
  } while (--left > 0);
}

template <int rows, int vectors>
CONVOY_KERNEL void multiply_tile(const Product& p, const float* a, const float* b, float* c) {
  Vector sums[rows][vectors] = {};
  int64_t run = 0;
  do {
    add_run(p, p.run_starts != nullptr ? a + p.run_starts[run] : a, b, sums);
    b += p.k * p.b_row;
  } while (++run < p.runs);
  const int64_t c_row = p.c_row;
  if (p.adds) {
    CONVOY_UNROLLED
    for (int r = 0; r < rows; ++r) {
      CONVOY_UNROLLED
      for (int64_t v = 0; v < vectors; ++v) sums[r][v] += load(c + r * c_row + v * lanes);
    }
  }
  CONVOY_UNROLLED
  for (int r = 0; r < rows; ++r) {
    CONVOY_UNROLLED
    for (int64_t v = 0; v < vectors; ++v) store(c + r * c_row + v * lanes, sums[r][v]);
  }
}

/// Takes the rows from `row` on, in the fewest tiles of at most `rows`. They are about equal, since
/// a tile of few rows cannot keep the multipliers busy.
template <int rows, int vectors>
[[gnu::noinline]] static void multiply_strip(const Product& p, int64_t row, int64_t column) {
  const int64_t tiles = (p.m - row + rows - 1) / rows;
  for (int64_t full = p.m - row - tiles * (rows - 1); full > 0; --full, row += rows) {
    multiply_tile<rows, vectors>(p, p.a + row * p.a_row, p.b + column,
                                 p.c + row * p.c_row + column);
  }
  if constexpr (rows > 1) {
    if (row < p.m) multiply_strip<rows - 1, vectors>(p, row, column);
  }
}

template <int vectors = most_vectors>
static void multiply_from(const Product& p, int64_t column) {
  constexpr int64_t width = int64_t{vectors} * lanes;
  for (; column + width <= p.n; column += width) {
    multiply_strip<most_rows(vectors), vectors>(p, 0, column);
  }
  if constexpr (vectors > 1) {
    if (column < p.n) multiply_from<vectors - 1>(p, column);
  }
}

static void multiply(const Product& product) {
  multiply_from(product, 0);
}

}  // namespace convoy::cpu::simd
