// The widest vector of the instruction set that this folder is being compiled for. Everything in
// the folder is static or forced inline, so that no copy can reach another processor.
#pragma once

#include <immintrin.h>

#include "convoy/kernels/half.h"
#include "convoy/kernels/shuffle.h"
#include "product_kernels.h"

#define CONVOY_UNROLLED _Pragma("GCC unroll 16")

namespace convoy::cpu::simd {

constexpr int lanes = CONVOY_LANES;
typedef float Vector __attribute__((vector_size(lanes * sizeof(float))));

using kernels::shuffled;
using kernels::store;

template <class T>
CONVOY_KERNEL Vector load(const T* source) {
  return kernels::load<Vector>(source);
}

/// a b + c, rounded once.
CONVOY_KERNEL Vector fused(Vector a, Vector b, Vector c) {
#if CONVOY_LANES == 16
  return _mm512_fmadd_ps(a, b, c);
#else
  return _mm256_fmadd_ps(a, b, c);
#endif
}

CONVOY_KERNEL Vector fused(float a, Vector b, Vector c) {
#if CONVOY_LANES == 16
  return fused(_mm512_set1_ps(a), b, c);
#else
  return fused(_mm256_set1_ps(a), b, c);
#endif
}

/// Exchanges the upper `half` lanes of each block of 2 * `half` in `a` with the lower ones in `b`.
template <int half>
CONVOY_KERNEL void exchange_blocks(Vector& a, Vector& b) {
  using Indices = decltype(a > b);
  Indices lower{};
  CONVOY_UNROLLED
  for (int lane = 0; lane < lanes; ++lane) lower[lane] = (lane & half) ? lanes + lane - half : lane;
  const Vector first = shuffled(a, b, lower);
  b = shuffled(a, b, lower + half);
  a = first;
}

template <int half = lanes / 2>
CONVOY_KERNEL void transpose(Vector (&rows)[lanes]) {
  CONVOY_UNROLLED
  for (int row = 0; row < lanes; ++row) {
    if ((row & half) == 0) exchange_blocks<half>(rows[row], rows[row + half]);
  }
  if constexpr (half > 1) transpose<half / 2>(rows);
}

}  // namespace convoy::cpu::simd
