#include "matrix.h"

#include <algorithm>
#include <cstring>
#include <vector>

#ifdef __x86_64__
#define CONVOY_WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define CONVOY_WIDEST_VECTORS
#endif

namespace convoy::simulator {
namespace {

constexpr int64_t tile_rows = 4;
constexpr int64_t tile_columns = 16;
constexpr int64_t max_depth = 256;

using Tile = float[tile_rows][tile_columns];
using Lanes = float __attribute__((vector_size(tile_columns / 2 * sizeof(float))));

/// Copies `depth` rows of up to `Width` columns into dense rows of `Width`, padded with zeros.
template <int64_t Width>
void pack(Strided<const float> from, int64_t depth, int64_t columns, float* to) {
  if (columns >= Width && from.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      std::memcpy(to + k * Width, &from.at(k, 0), Width * sizeof(float));
    }
    return;
  }
  if (columns < Width) std::fill_n(to, depth * Width, 0.0F);
  for (int64_t column = 0; column < std::min(columns, Width); ++column) {
    for (int64_t k = 0; k < depth; ++k) to[k * Width + column] = from.at(k, column);
  }
}

CONVOY_WIDEST_VECTORS void multiply_tile(const float* a, const float* b, int64_t depth, Tile tile) {
  Lanes sums[tile_rows][2] = {};
  for (int64_t k = 0; k < depth; ++k) {
    Lanes left;
    Lanes right;
    std::memcpy(&left, b + k * tile_columns, sizeof left);
    std::memcpy(&right, b + k * tile_columns + tile_columns / 2, sizeof right);
#pragma GCC unroll 4
    for (int64_t row = 0; row < tile_rows; ++row) {
      sums[row][0] += a[k * tile_rows + row] * left;
      sums[row][1] += a[k * tile_rows + row] * right;
    }
  }
  std::memcpy(tile, sums, sizeof sums);
}

void add_tile(const Product& product, int64_t first_row, int64_t first_column, const Tile& tile) {
  const int64_t columns = std::min(tile_columns, product.n - first_column);
  const int64_t stride = product.c.column_stride;
  const float alpha = product.alpha;
  for (int64_t row = 0; row < std::min(tile_rows, product.m - first_row); ++row) {
    float* __restrict c = &product.c.at(first_row + row, first_column);
    if (columns == tile_columns && stride == 1) {
      for (int64_t j = 0; j < tile_columns; ++j) c[j] += alpha * tile[row][j];
    } else {
      for (int64_t j = 0; j < columns; ++j) c[j * stride] += alpha * tile[row][j];
    }
  }
}

void scale_result(const Product& product) {
  if (product.beta == 1) return;
  for (int64_t row = 0; row < product.m; ++row) {
    for (int64_t column = 0; column < product.n; ++column) {
      float& c = product.c.at(row, column);
      c = product.beta == 0 ? 0 : product.beta * c;
    }
  }
}

}  // namespace

void multiply(const Product& product) {
  const auto& [m, n, k, a, b, c, alpha, beta] = product;
  scale_result(product);
  if (alpha == 0) return;
  std::vector<float> packed_a((m + tile_rows) * std::min(k, max_depth));
  float packed_b[max_depth * tile_columns];
  for (int64_t first = 0; first < k; first += max_depth) {
    const int64_t depth = std::min(max_depth, k - first);
    for (int64_t row = 0; row < m; row += tile_rows) {
      pack<tile_rows>({&a.at(row, first), a.column_stride, a.row_stride}, depth, m - row,
                      &packed_a[row * depth]);
    }
    for (int64_t column = 0; column < n; column += tile_columns) {
      pack<tile_columns>({&b.at(first, column), b.row_stride, b.column_stride}, depth, n - column,
                         packed_b);
      for (int64_t row = 0; row < m; row += tile_rows) {
        Tile tile;
        multiply_tile(&packed_a[row * depth], packed_b, depth, tile);
        add_tile(product, row, column, tile);
      }
    }
  }
}

}  // namespace convoy::simulator
