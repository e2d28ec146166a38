// What reductions over any axes need beside the sums of sums.h.
#pragma once

#include "convoy/kernels/strided_copy.h"
#include "convoy/kernels/sums.h"

namespace convoy::kernels {

template <Half T>
struct HalfRowTotals : Totals<T, Direction::along_rows> {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "row_totals");
};

/// The state of a maximum, which a NaN wins.
struct Largest {
  static constexpr int terms = 1;

  template <class V>
  CONVOY_KERNEL static V of(V a, V b) {
    return select(b <= a, a, select(a == a, b, a));  // NOLINT(misc-redundant-expression)
  }

  template <class V>
  CONVOY_KERNEL static void merge(Partial<V, Largest>& a, const Partial<V, Largest>& b) {
    a[0] = of(a[0], b[0]);
  }
};

/// The maxima of x over its middle axis, or with a `sign` of -1 the minima.
template <class T, Direction Way>
struct AxisExtremes {
  static constexpr const char* name = Way == Direction::along_rows
                                          ? CONVOY_NAME_FOR(T, "row_extremes")
                                          : CONVOY_NAME_FOR(T, "column_extremes");
  static constexpr Direction direction = Way;
  using State = Largest;
  using Stored = T;
  const T* x;
  float* extremes;
  float sign;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    V largest = splat<V>(-INFINITY);
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) {
      largest = Largest::of(largest, load<V>(x + run[i]) * sign);
    }
    return {{largest}};
  }

  template <class V>
  CONVOY_KERNEL void finish(int64_t result, const Partial<V, State>& total) const {
    store(extremes + result, total[0] * sign);
  }
};

template <class T>
using RowExtremes = AxisExtremes<T, Direction::along_rows>;
template <class T>
using ColumnExtremes = AxisExtremes<T, Direction::down_columns>;

/// dx = dy / ties where x equals its extreme, and 0 elsewhere. With a null dy it writes 1 in place
/// of that share, and those marks add up to the ties. The grid is that of a copy from the extremes
/// to x.
template <class T>
struct ShareAmongExtremes {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "share_among_extremes");
  const T* x;
  const float* extremes;
  const float* dy;
  const float* ties;
  T* dx;
  RowAxes rows;
  int64_t column_step;  ///< Among the extremes.

  CONVOY_KERNEL CopyOffsets locate(int64_t row) const { return rows.offsets_of(row); }

  template <class V>
  CONVOY_KERNEL void run(CopyOffsets row, int64_t c) const {
    const int64_t i = row.from + c * column_step;
    V share = splat<V>(1);
    if (dy != nullptr) share = gather<V>(dy + i, column_step) / gather<V>(ties + i, column_step);
    const V extreme = gather<V>(extremes + i, column_step);
    store(dx + row.to + c, select(load<V>(x + row.to + c) == extreme, share, V{}));
  }
};

using AxisReductionKernels =
    decltype(ForEachStorage<RowExtremes, ColumnExtremes, ShareAmongExtremes>() +
             KernelList<HalfRowTotals<Bf16>, HalfRowTotals<Fp16>>());

}  // namespace convoy::kernels
