// Rotary positions (Su et al., 2021).
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

/// Turns each pair of features (c, c + pairs) of a head by its position's angle, over the grid
/// (sample * position * head, c). y may be x.
template <class T>
struct Rotate {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "rotate");
  using Stored = T;
  const T* x;
  const float* table;             ///< [position, 2 * pairs]: the cosines, and then the sines.
  const int32_t* first_position;  ///< Null for 0.
  int64_t table_rows;
  int64_t length;
  int64_t heads;
  int64_t pairs;
  float turn;  ///< -1 turns back, which gives the gradient.
  T* y;

  struct Row {
    int64_t first;
    const float* cosines;
  };

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, table, pairs, y); }

  CONVOY_KERNEL Row locate(int64_t row) const {
    const int64_t position =
        row / heads % length + (first_position != nullptr ? *first_position : 0);
    // The unused end of a prompt's last piece may lie beyond the table.
    const int64_t known = position < table_rows ? position : table_rows - 1;
    return {row * 2 * pairs, table + known * 2 * pairs};
  }

  template <class V>
  CONVOY_KERNEL void run(Row row, int64_t c) const {
    const V cosine = load<V>(row.cosines + c);
    const V sine = load<V>(row.cosines + pairs + c) * turn;
    const V low = load<V>(x + row.first + c);
    const V high = load<V>(x + row.first + pairs + c);
    store(y + row.first + c, low * cosine - high * sine);
    store(y + row.first + pairs + c, high * cosine + low * sine);
  }
};

using RotaryKernels = ForEachStorage<Rotate>;

}  // namespace convoy::kernels
