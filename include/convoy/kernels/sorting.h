// A merge sort of positions, along the rows of x[row, column].
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// Whether the element `a` at position `i` comes before `b` at `j`. NaN counts as the largest
/// number, and equals keep their order.
template <class T>
CONVOY_KERNEL bool sorts_before(T a, int64_t i, T b, int64_t j, bool descends) {
  // NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself.
  const bool is_less = a < b || (a == a && b != b);
  const bool is_greater = b < a || (b == b && a != a);
  // NOLINTEND(misc-redundant-expression)
  if (!is_less && !is_greater) return i < j;
  return descends ? is_greater : is_less;
}

/// Merges each two sorted runs of `span` positions. An index finds its element's place by a binary
/// search in the other run, and no two elements have the same place.
struct MergeRuns {
  static constexpr const char* name = "merge_runs";
  const float* x;
  const int32_t* runs;  ///< It is not read while the span is 1.
  int32_t* merged;
  int64_t columns;
  int64_t span;
  bool descends;

  CONVOY_KERNEL int64_t position_at(int64_t row, int64_t column) const {
    return span == 1 ? column : runs[row * columns + column];
  }

  CONVOY_KERNEL void run(int64_t row, int64_t column) const {
    const float* values = x + row * columns;
    const int64_t own = position_at(row, column);
    const int64_t other_start = ((column / span) ^ 1) * span;
    int64_t low = other_start;
    int64_t high = other_start + span < columns ? other_start + span : columns;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      const int64_t other = position_at(row, middle);
      if (sorts_before(values[other], other, values[own], own, descends)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const int64_t place = column - column % (2 * span) + column % span + (low - other_start);
    merged[row * columns + place] = static_cast<int32_t>(own);
  }
};

using SortingKernels = KernelList<MergeRuns>;

}  // namespace convoy::kernels
