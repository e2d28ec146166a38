// The orders in which memory may hold a tensor's axes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace convoy {

/// Axis i of what is held is the tensor's axis order[i].
using AxisPermutation = std::vector<int64_t>;

/// 0, 1, 2 and so on.
inline AxisPermutation plain_order(size_t rank) {
  AxisPermutation order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

inline int64_t place_in(const AxisPermutation& order, int64_t axis) {
  return std::ranges::find(order, axis) - order.begin();
}

}  // namespace convoy
