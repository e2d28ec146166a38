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
concept Narrow = std::is_same_v<T, Bf16> || std::is_same_v<T, Fp16>;

/// The name of a kernel whose tensors are stored as T: float, Bf16 or Fp16.
#define CONVOY_NAME_FOR(T, name) \
  (std::is_same_v<T, Bf16> ? name "_bf16" : (std::is_same_v<T, Fp16> ? name "_fp16" : (name)))

template <template <class> class... Kernels>
using ForEachStorage = KernelList<Kernels<float>..., Kernels<Bf16>..., Kernels<Fp16>...>;

// These work on the bits of one float or of a vector of them: Words has a uint32_t for each lane of
// V. None passes through a denormal float, which the CPU engine would flush.

template <class T, class V, class Words>
CONVOY_KERNEL V widened(Words narrow) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return __builtin_bit_cast(V, narrow << 16);
  } else {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<uint16_t>(narrow)));
    return wide;
#else
    constexpr uint32_t rebias = (127 - 15) << 23;
    const Words exponent = narrow & 0x7c00;
    const Words normal = ((narrow & 0x7fff) << 13) + rebias;
    // A denormal is what is left of the smallest normal exponent without its leading one.
    const V tiny = __builtin_bit_cast(V, normal + (1 << 23)) - 0x1p-14F;
    const Words size = select(exponent == 0, __builtin_bit_cast(Words, tiny),
                              select(exponent == 0x7c00, normal + rebias, normal));
    return __builtin_bit_cast(V, size | (narrow & 0x8000) << 16);
#endif
  }
}

template <class T, class Words, class V>
CONVOY_KERNEL Words narrowed(V value) {
  const auto bits = __builtin_bit_cast(Words, value);
  const Words size = bits & 0x7fffffff;
  if constexpr (std::is_same_v<T, Bf16>) {
    return select(size > 0x7f800000, Words{} + 0x7fff, (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  } else {
#ifdef __CUDA_ARCH__
    uint16_t narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(value));
    return narrow;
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

/// A GPU thread's four, which it moves in one access where they are aligned.
struct alignas(8) FourNarrow {
  uint16_t bits[4];
};

#ifndef __CUDACC__
template <class V>
struct LanesOf {
  typedef uint16_t Halves __attribute__((vector_size(sizeof(V) / 2)));
  typedef uint32_t Words __attribute__((vector_size(sizeof(V))));
};
#endif

template <class V, Narrow T>
CONVOY_KERNEL V load(const T* source) {
  if constexpr (width<V> == 1) {
    return widened<T, float>(uint32_t{source->bits});
  } else if constexpr (std::is_class_v<V>) {
#ifdef __CUDA_ARCH__
    if (reinterpret_cast<uintptr_t>(source) % sizeof(FourNarrow) == 0) {
      const FourNarrow four = *reinterpret_cast<const FourNarrow*>(source);
      V value;
      for (int i = 0; i < 4; ++i) value[i] = widened<T, float>(uint32_t{four.bits[i]});
      return value;
    }
#endif
    return {load<float>(source), load<float>(source + 1), load<float>(source + 2),
            load<float>(source + 3)};
  } else {
#ifndef __CUDACC__
    typename LanesOf<V>::Halves halves;
    __builtin_memcpy(&halves, source, sizeof halves);
    return widened<T, V>(__builtin_convertvector(halves, typename LanesOf<V>::Words));
#endif
  }
}

template <class V, Narrow T>
CONVOY_KERNEL void store(T* destination, V value) {
  if constexpr (width<V> == 1) {
    destination->bits = static_cast<uint16_t>(narrowed<T, uint32_t>(value));
  } else if constexpr (std::is_class_v<V>) {
    FourNarrow four;
    for (int i = 0; i < 4; ++i)
      four.bits[i] = static_cast<uint16_t>(narrowed<T, uint32_t>(value[i]));
#ifdef __CUDA_ARCH__
    if (reinterpret_cast<uintptr_t>(destination) % sizeof(FourNarrow) == 0) {
      *reinterpret_cast<FourNarrow*>(destination) = four;
      return;
    }
#endif
    for (int i = 0; i < 4; ++i) destination[i].bits = four.bits[i];
  } else {
#ifndef __CUDACC__
    const auto halves = __builtin_convertvector((narrowed<T, typename LanesOf<V>::Words>(value)),
                                                typename LanesOf<V>::Halves);
    __builtin_memcpy(static_cast<void*>(destination), &halves, sizeof halves);
#endif
  }
}

template <Narrow T>
struct Widen {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "widen");
  const T* x;
  float* y;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    store(y + i, load<V>(x + i));
  }
};

template <Narrow T>
struct Round {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "round");
  const float* x;
  T* y;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    store(y + i, load<V>(x + i));
  }
};

using NarrowKernels = KernelList<Widen<Bf16>, Widen<Fp16>, Round<Bf16>, Round<Fp16>>;

}  // namespace convoy::kernels
