// Reading x[outer, position, inner] at given positions, as y[outer, place, inner], and the
// gradient.
#pragma once

#include "convoy/kernels/half.h"
#include "convoy/kernels/strided_copy.h"

namespace convoy::kernels {

struct AxisIndices {
  const int32_t* indices;  ///< [outer, place, inner] if `is_per_element`, and otherwise [place].
  int64_t positions;
  int64_t places;
  int64_t inner;
  bool is_per_element;

  CONVOY_KERNEL int64_t at(int64_t outer, int64_t place, int64_t c) const {
    return indices[is_per_element ? (outer * places + place) * inner + c : place];
  }
};

/// Over the grid (outer * places, inner). It moves bits, so int32 passes as float.
template <class Word>
struct TakeAlongAxis {
  static constexpr const char* name = sizeof(Word) == 2 ? "take_halves" : "take";
  AxisIndices chosen;
  const Word* x;
  Word* y;

  struct Row {
    int64_t outer;
    int64_t place;
  };

  CONVOY_KERNEL Row locate(int64_t row) const {
    const int64_t outer = RowAxes::quotient(row, chosen.places);
    return {outer, row - outer * chosen.places};
  }

  template <class V>
  CONVOY_KERNEL void run(Row row, int64_t c) const {
    if (!chosen.is_per_element) return take<width<V>>(row, c);
    for (int lane = 0; lane < width<V>; ++lane) take<1>(row, c + lane);
  }

  template <int Count>
  CONVOY_KERNEL void take(Row row, int64_t c) const {
    const int64_t position = chosen.at(row.outer, row.place, c);
    Word words[Count] = {};
    if (position >= 0 && position < chosen.positions) {
      const Word* from = x + (row.outer * chosen.positions + position) * chosen.inner + c;
      for (int i = 0; i < Count; ++i) words[i] = from[i];
    }
    Word* to = y + (row.outer * chosen.places + row.place) * chosen.inner + c;
    for (int i = 0; i < Count; ++i) to[i] = words[i];
  }
};

/// Adds dy to dx, over the grid (outer * bands, inner). An index owns one band of the positions in
/// its column, and goes through all places in order. So the bands change no bit.
template <class T>
struct AddAlongAxis {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "add_along_axis");
  AxisIndices chosen;
  const T* dy;
  float* dx;
  int64_t bands;
  int64_t band_size;
  bool overwrites = false;  ///< Then a position keeps only the last element that goes there.

  template <class V>
  CONVOY_KERNEL void run(int64_t row, int64_t c) const {
    if (!chosen.is_per_element) return add<V>(row, c);
    CONVOY_ROLLED
    for (int lane = 0; lane < width<V>; ++lane) add<float>(row, c + lane);
  }

  template <class V>
  CONVOY_KERNEL void add(int64_t row, int64_t c) const {
    const int64_t outer = row / bands;
    const int64_t first = row % bands * band_size;
    const int64_t end = first + band_size < chosen.positions ? first + band_size : chosen.positions;
    for (int64_t place = 0; place < chosen.places; ++place) {
      const int64_t position = chosen.at(outer, place, c);
      if (position < first || position >= end) continue;
      float* total = dx + (outer * chosen.positions + position) * chosen.inner + c;
      const V element = load<V>(dy + (outer * chosen.places + place) * chosen.inner + c);
      store(total, overwrites ? element : load<V>(total) + element);
    }
  }
};

struct ToInt32 {
  static constexpr const char* name = "to_int32";
  const float* x;
  int32_t* y;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t first) const {
    for (int64_t i = first; i < first + width<V>; ++i) {
      y[i] = x[i] >= -0x1p31F && x[i] < 0x1p31F ? static_cast<int32_t>(x[i]) : -1;
    }
  }
};

using IndexingKernels =
    decltype(ForEachStorage<AddAlongAxis>() +
             KernelList<TakeAlongAxis<float>, TakeAlongAxis<uint16_t>, ToInt32>());

}  // namespace convoy::kernels
