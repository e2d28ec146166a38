// Floats that are stored in 16 bits. Kernels compute in fp32 whatever they read: load() widens, and
// store() rounds to the nearest, with ties to even.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

struct Bf16 {
  uint16_t bits;
};

struct Fp16 {
  uint16_t bits;
};

template <class T>
concept Half = std::is_same_v<T, Bf16> || std::is_same_v<T, Fp16>;

/// The name of a kernel whose tensors are stored as T: float, Bf16 or Fp16.
#define CONVOY_NAME_FOR(T, name) \
  (std::is_same_v<T, Bf16> ? name "_bf16" : (std::is_same_v<T, Fp16> ? name "_fp16" : (name)))

template <template <class> class... Kernels>
using ForEachStorage = KernelList<Kernels<float>..., Kernels<Bf16>..., Kernels<Fp16>...>;

// These work on the bits of one float or of a vector of them: Words has a uint32_t for each lane of
// V. None passes through a denormal float, which the CPU engine would flush.

template <class T, class V, class Words>
CONVOY_KERNEL V from_half(Words stored) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return __builtin_bit_cast(V, stored << 16);
  } else {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<uint16_t>(stored)));
    return wide;
#else
    constexpr uint32_t rebias = (127 - 15) << 23;
    const Words exponent = stored & 0x7c00;
    const Words normal = ((stored & 0x7fff) << 13) + rebias;
    // A denormal is what is left of the smallest normal exponent without its leading one.
    const V tiny = __builtin_bit_cast(V, normal + (1 << 23)) - 0x1p-14F;
    const Words size = select(exponent == 0, __builtin_bit_cast(Words, tiny),
                              select(exponent == 0x7c00, normal + rebias, normal));
    return __builtin_bit_cast(V, size | (stored & 0x8000) << 16);
#endif
  }
}

template <class T, class Words, class V>
CONVOY_KERNEL Words to_half(V value) {
  const auto bits = __builtin_bit_cast(Words, value);
  const Words size = bits & 0x7fffffff;
  if constexpr (std::is_same_v<T, Bf16>) {
    return select(size > 0x7f800000, Words{} + 0x7fff, (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  } else {
#ifdef __CUDA_ARCH__
    uint16_t stored;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(value));
    return stored;
#else
    const Words normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // Beside 0.5 a float's last bit is worth 2^-24, as in a denormal, so the addition rounds.
    const Words tiny = __builtin_bit_cast(Words, __builtin_bit_cast(V, size) + 0.5F) - 0x3f000000;
    const Words rounded = select(size >= (127 + 16) << 23, Words{} + 0x7c00,
                                 select(size < (127 - 14) << 23, tiny, normal));
    return select(size > 0x7f800000, Words{} + 0x7fff, rounded | (bits >> 16 & 0x8000));
#endif
  }
}

/// Two neighbours in one word. From sm_80 a GPU rounds both in one instruction, to the same bits.
template <class T>
CONVOY_KERNEL uint32_t to_half_pair(float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  if constexpr (std::is_same_v<T, Bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
#else
  return to_half<T, uint32_t>(first) | to_half<T, uint32_t>(second) << 16;
#endif
}

#ifndef __CUDACC__
template <class V>
struct LanesOf {
  typedef uint16_t Halves __attribute__((vector_size(sizeof(V) / 2)));
  typedef uint32_t Words __attribute__((vector_size(sizeof(V))));
};
#endif

template <class V, Half T>
CONVOY_KERNEL V load(const T* source) {
  if constexpr (width<V> == 1) {
    return from_half<T, float>(uint32_t{source->bits});
  } else if constexpr (std::is_class_v<V>) {
    return V::load(source);
  } else {
#ifndef __CUDACC__
    typename LanesOf<V>::Halves halves;
    __builtin_memcpy(&halves, source, sizeof halves);
    return from_half<T, V>(__builtin_convertvector(halves, typename LanesOf<V>::Words));
#endif
  }
}

template <class V, Half T>
CONVOY_KERNEL void store(T* destination, V value) {
  if constexpr (width<V> == 1) {
    destination->bits = static_cast<uint16_t>(to_half_pair<T>(value, 0.0F));
  } else if constexpr (std::is_class_v<V>) {
    value.store(destination);
  } else {
#ifndef __CUDACC__
    const auto halves = __builtin_convertvector((to_half<T, typename LanesOf<V>::Words>(value)),
                                                typename LanesOf<V>::Halves);
    __builtin_memcpy(static_cast<void*>(destination), &halves, sizeof halves);
#endif
  }
}

/// Runs a vectorised kernel of either form at width<V> columns of a row that locate() gave.
template <class V, class Kernel, class Row>
CONVOY_KERNEL void run_at(const Kernel& kernel, const Row& row, int64_t column) {
  if constexpr (Flat<Kernel>) {
    store(kernel.result + column, kernel.template value<V>(column));
  } else if constexpr (Pointwise<Kernel>) {
    const int64_t i = row * kernel.channels + column;
    store(kernel.result + i, kernel.template value<V>(i, column));
  } else {
    kernel.template run<V>(row, column);
  }
}

template <Half T>
struct Widen {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "widen");
  const T* x;
  float* result;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i) const {
    return load<V>(x + i);
  }
};

template <Half T>
struct Round {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "round");
  const float* x;
  T* result;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i) const {
    return load<V>(x + i);
  }
};

using HalfKernels = KernelList<Widen<Bf16>, Widen<Fp16>, Round<Bf16>, Round<Fp16>>;

}  // namespace convoy::kernels
