// The inner loops of convoy's own products. They are compiled for AVX2 and for AVX-512, and both
// give the same bits. Those builds include this, so the warning in cpu_kernel.h holds here too.
#pragma once

#include <cstdint>

#include "attention_kernels.h"

namespace convoy::cpu {

/// Columns and channels come in multiples of this.
constexpr int64_t product_lanes = 16;

/// c[m, n] = a[m, k] b[k, n], summed in the order of k. Strides are in floats.
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  const float* a;
  int64_t a_row;
  int64_t a_column;
  const float* b;
  int64_t b_row;
  float* c;
  int64_t c_row;
  bool adds;  ///< To what c holds.

  /// The sum may go over several runs of k. Each starts so many floats into a, and goes on in b.
  int64_t runs = 1;
  const int64_t* run_starts = nullptr;  ///< Null for one run, from the start.
};

/// Part of a matrix in any storage type. Strides are in elements.
struct MatrixPart {
  const void* first;
  int64_t row;
  int64_t rows;
  int64_t columns;
};

/// Outputs along each side of a Winograd tile.
constexpr int tile_side = 4;

/// Where a tile lies in a tensor. Its other positions are padding: zero, and never written.
struct TilePlace {
  int64_t corner;   ///< In elements. It may lie outside the tensor.
  uint8_t lines;    ///< Bit i is set if line i lies inside.
  uint8_t columns;  ///< Likewise.
};

/// Some channels of a run of tiles. Strides are in elements.
struct TileRun {
  void* tensor;  ///< At the first channel.
  int64_t line;
  int64_t column;
  int64_t channels;
  const TilePlace* places;
  int64_t count;
};

/// Some channels of a square of a filter's taps. Strides are in elements, and may be negative.
struct FilterPart {
  void* first;
  int64_t output;  ///< From one output channel to the next. Input channels are adjacent.
  int64_t line;
  int64_t column;
  int64_t outputs;
  int64_t inputs;
};

/// A dense matrix for each point of the transform.
struct Points {
  float* first;
  int64_t point;  ///< Floats from one matrix to the next.
};

/// The transforms for one size of filter and one storage type; see stage.h.
struct WinogradKernels {
  void (*from_inputs)(const TileRun&, Points);                ///< To [tile, channel].
  void (*from_output_gradients)(const TileRun&, Points);      ///< Likewise.
  void (*to_outputs)(const TileRun&, Points);                 ///< From [tile, channel].
  void (*from_filter)(const FilterPart&, Points);             ///< To [output, input].
  void (*from_filter_transposed)(const FilterPart&, Points);  ///< To [input, output].
  void (*to_filter_gradient)(const FilterPart&, Points);      ///< From [output, input].
};

/// For one storage type.
struct StorageKernels {
  WinogradKernels winograd[2];  ///< For 2 and for 3 taps a side.

  /// These widen, and fill each row of `to` with zeros up to a multiple of product_lanes.
  void (*copy)(const MatrixPart& from, float* to, int64_t to_row);
  void (*transpose)(const MatrixPart& from, float* to, int64_t to_row);
  /// The reverse of `copy`.
  void (*round)(const float* from, int64_t from_row, const MatrixPart& to);
};

struct ProductKernels {
  void (*multiply)(const Product&);
  StorageKernels fp32;
  StorageKernels bf16;
  StorageKernels fp16;
  AttentionLoops attention;
};

/// These exist on x86-64 only, and need FMA too.
const ProductKernels* avx2_products();
const ProductKernels* avx512_products();

}  // namespace convoy::cpu
