// Moving numbers between the lanes of a CPU's vectors.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// `indices` count through the lanes of `a`, and then those of `b`. They should be constants.
template <class V, class Indices>
CONVOY_KERNEL V shuffled(V a, V b, Indices indices) {
#if defined(__clang__) || defined(__CUDACC__)  // which lack the built-in
  V result{};
#ifndef __CUDACC__
#pragma GCC unroll 16
#endif
  for (int lane = 0; lane < width<V>; ++lane) {
    result[lane] = (indices[lane] < width<V> ? a : b)[indices[lane] % width<V>];
  }
  return result;
#else
  return __builtin_shuffle(a, b, indices);
#endif
}

}  // namespace convoy::kernels
