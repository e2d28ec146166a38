// Copies between any two layouts. They move bits, so int32 passes as float.
#pragma once

#include "convoy/kernels/strided.h"

namespace convoy::kernels {

/// An axis that two tensors share. Strides are in elements, and `from` may be 0.
struct CopyAxis {
  int64_t extent;
  int64_t from;
  int64_t to;
};

struct CopyOffsets {
  int64_t from;
  int64_t to;
};

/// The axes whose positions make up a grid's rows, innermost first.
struct RowAxes {
  static constexpr int most = 6;
  CopyAxis axis[most];
  int64_t count;

  CONVOY_KERNEL CopyOffsets offsets_of(int64_t row) const {
    CopyOffsets at{0, 0};
    CONVOY_ROLLED
    for (int i = 0; i < count; ++i) {
      const int64_t outer = i + 1 < count ? quotient(row, axis[i].extent) : 0;
      const int64_t position = row - outer * axis[i].extent;
      at.from += position * axis[i].from;
      at.to += position * axis[i].to;
      row = outer;
    }
    return at;
  }

  CONVOY_KERNEL bool is_aligned() const {
    bool suits = true;
    for (int i = 0; i < count; ++i) suits = suits && all_aligned(axis[i].from, axis[i].to);
    return suits;
  }

  /// Division is much faster in 32 bits.
  CONVOY_KERNEL static int64_t quotient(int64_t a, int64_t b) {
    if ((a | b) >> 32 != 0) return a / b;
    return static_cast<uint32_t>(a) / static_cast<uint32_t>(b);
  }
};

/// Its grid has the positions of `rows`, and those of `column`.
struct StridedCopy {
  static constexpr const char* name = "strided_copy";
  using Stored = float;
  const float* x;
  float* y;
  RowAxes rows;
  CopyAxis column;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, y) && rows.is_aligned(); }
  CONVOY_KERNEL CopyOffsets locate(int64_t row) const { return rows.offsets_of(row); }

  template <class V>
  CONVOY_KERNEL void run(CopyOffsets row, int64_t c) const {
    const V values = column.from == 0 ? gather<V>(x + row.from, 0)
                                      : gather<V>(x + row.from + c * column.from, column.from);
    scatter(y + row.to + c * column.to, column.to, values);
  }
};

/// Likewise, for 16-bit elements that cannot move in pairs.
struct StridedCopyHalves {
  static constexpr const char* name = "strided_copy_halves";
  const uint16_t* x;  ///< Null stands for zeros.
  uint16_t* y;
  RowAxes rows;
  CopyAxis column;

  CONVOY_KERNEL CopyOffsets locate(int64_t row) const { return rows.offsets_of(row); }

  CONVOY_KERNEL void run(CopyOffsets row, int64_t c) const {
    y[row.to + c * column.to] = x != nullptr ? x[row.from + c * column.from] : 0;
  }
};

/// How many adjacent elements of x an index of BlockedTranspose takes. As floats they fill one of
/// the sectors in which a GPU reads memory.
constexpr int transpose_depth = 8;

/// A copy in which the columns are adjacent in y, and the positions of another axis are in x. That
/// axis is the innermost of `rows`, where it counts whole blocks of `transpose_depth`.
template <class Word>
struct BlockedTranspose {
  static constexpr const char* name = sizeof(Word) == 2 ? "transpose_halves" : "transpose";
  const Word* x;
  Word* y;
  RowAxes rows;
  int64_t x_column;  ///< The stride of the columns in x.
  int64_t y_line;    ///< The stride of the other axis in y.

  CONVOY_KERNEL CopyOffsets locate(int64_t row) const { return rows.offsets_of(row); }

  template <class V>
  CONVOY_KERNEL void run(CopyOffsets row, int64_t c) const {
    Word block[width<V>][transpose_depth];
    for (int lane = 0; lane < width<V>; ++lane) {
      const Word* first = x + row.from + (c + lane) * x_column;
      for (int k = 0; k < transpose_depth; ++k) block[lane][k] = first[k];
    }
    for (int k = 0; k < transpose_depth; ++k) {
      Word* line = y + row.to + k * y_line + c;
      for (int lane = 0; lane < width<V>; ++lane) line[lane] = block[lane][k];
    }
  }
};

using StridedCopyKernels =
    KernelList<StridedCopy, StridedCopyHalves, BlockedTranspose<float>, BlockedTranspose<uint16_t>>;

}  // namespace convoy::kernels
