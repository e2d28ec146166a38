// What kernels for tensor cores are written in: a block of four warps, whose threads all take the
// same branches. Such a kernel keeps its registers in PerThread values, and does its own arithmetic
// in loops over held_threads(). nvcc gets a ThreadBlock whose methods are single PTX instructions,
// and there a thread holds only itself. Any other compiler gets one that emulates all threads.
#pragma once

#include "convoy/kernels/half.h"

#ifdef __CUDACC__
#define CONVOY_BLOCK __device__ __forceinline__
#else
#define CONVOY_BLOCK inline
#endif

// Before a loop whose index picks registers.
#ifdef __CUDA_ARCH__
#define CONVOY_BLOCK_UNROLLED _Pragma("unroll")
#else
#define CONVOY_BLOCK_UNROLLED
#endif

namespace convoy::cuda {

constexpr int warp_lanes = 32;
constexpr int block_threads = 4 * warp_lanes;

#ifdef __CUDACC__
constexpr int threads_held = 1;
#else
constexpr int threads_held = block_threads;
#endif

template <class T>
struct PerThread {
  T held[threads_held];

  CONVOY_BLOCK T& operator[](int thread) { return held[thread % threads_held]; }
  CONVOY_BLOCK const T& operator[](int thread) const { return held[thread % threads_held]; }
};

/// A range of threads' numbers, and its own iterator.
struct HeldThreads {
  int at;

  CONVOY_BLOCK HeldThreads begin() const { return *this; }
  CONVOY_BLOCK static HeldThreads end() { return {threads_held}; }
  CONVOY_BLOCK bool operator!=(HeldThreads other) const { return at != other.at; }
  CONVOY_BLOCK void operator++() { ++at; }

  CONVOY_BLOCK int operator*() const {
#ifdef __CUDACC__
    return static_cast<int>(threadIdx.x % block_threads);
#else
    return at;
#endif
  }
};

CONVOY_BLOCK HeldThreads held_threads() {
  return {0};
}

/// A thread's part of a warp's 16 by 16 floats: two results of mma.m16n8k16, side by side.
struct Square {
  static constexpr int side = 16;
  static constexpr int elements = 8;
  float value[elements];

  /// A thread has elements of two rows. This tells which of them an element lies in.
  CONVOY_BLOCK static int line_of(int element) { return element / 2 % 2; }

  /// The row in the block, where the warps' squares lie one below the other.
  CONVOY_BLOCK static int row_of(int thread, int line) {
    return thread / warp_lanes * side + thread % warp_lanes / 4 + 8 * line;
  }

  CONVOY_BLOCK static int column_of(int thread, int element) {
    return thread % 4 * 2 + element / 4 * 8 + element % 2;
  }
};

/// A thread's part of a warp's 16 by 16 halves. As a left factor, word i has elements 2i and 2i + 1
/// of a Square. As a right factor, words 0 and 1 give a product's first eight columns.
struct Fragment {
  static constexpr int words = 4;
  uint32_t word[words];
};

struct FloatPair {
  float value[2];
};

}  // namespace convoy::cuda

#ifdef __CUDACC__
#include "thread_block_device.h"
#else
#include "thread_block_host.h"
#endif
