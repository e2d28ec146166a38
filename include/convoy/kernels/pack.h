// The GPU's vector types: a few adjacent elements that one thread moves in a single access.
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

/// N floats in a thread's registers. A wide access faults on a GPU unless it is aligned, so a Pack
/// tests each address, and falls back on narrow accesses. With `IsAligned` it tests nothing, and
/// whoever chose it must have made sure.
template <int N, bool IsAligned>
struct Pack {
  struct Mask {
    bool lane[N];

    CONVOY_KERNEL friend Mask operator|(Mask a, const Mask& b) {
      for (int i = 0; i < N; ++i) a.lane[i] = a.lane[i] || b.lane[i];
      return a;
    }
  };

  float lane[N];

  Pack() = default;
  CONVOY_KERNEL Pack(float value) {
    for (int i = 0; i < N; ++i) lane[i] = value;
  }

  CONVOY_KERNEL float& operator[](int i) { return lane[i]; }
  CONVOY_KERNEL float operator[](int i) const { return lane[i]; }

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and an operator.
#define CONVOY_PACK_OPERATOR(Result, op)                                  \
  CONVOY_KERNEL friend Result operator op(const Pack& a, const Pack& b) { \
    Result result;                                                        \
    for (int i = 0; i < N; ++i) result.lane[i] = a[i] op b[i];            \
    return result;                                                        \
  }
  CONVOY_PACK_OPERATOR(Pack, +)
  CONVOY_PACK_OPERATOR(Pack, -)
  CONVOY_PACK_OPERATOR(Pack, *)
  CONVOY_PACK_OPERATOR(Pack, /)
  CONVOY_PACK_OPERATOR(Mask, <)
  CONVOY_PACK_OPERATOR(Mask, <=)
  CONVOY_PACK_OPERATOR(Mask, >)
  CONVOY_PACK_OPERATOR(Mask, ==)
  CONVOY_PACK_OPERATOR(Mask, !=)
#undef CONVOY_PACK_OPERATOR
  // NOLINTEND(bugprone-macro-parentheses)

  CONVOY_KERNEL friend Pack operator-(Pack a) {
    for (int i = 0; i < N; ++i) a[i] = -a[i];
    return a;
  }

  CONVOY_KERNEL friend void operator+=(Pack& a, const Pack& b) {
    a = a + b;
  }
  CONVOY_KERNEL friend void operator-=(Pack& a, const Pack& b) {
    a = a - b;
  }

  CONVOY_KERNEL friend Pack select(const Mask& condition, Pack if_true, Pack if_false) {
    for (int i = 0; i < N; ++i) if_false[i] = condition.lane[i] ? if_true[i] : if_false[i];
    return if_false;
  }

  CONVOY_KERNEL friend Pack power_of_two(Pack n) {
    for (int i = 0; i < N; ++i) n[i] = kernels::power_of_two(n[i]);
    return n;
  }

  template <class T>
  CONVOY_KERNEL static Pack load(const T* source) {
    Pack value;
    if (!is_wide(source)) {
      for (int i = 0; i < N; ++i) value[i] = kernels::load<float>(source + i);
      return value;
    }
    for (int first = 0; first < N; first += Access<T>::elements) {
      const Access<T> access = read<T>(source + first);
      for (int i = 0; i < Access<T>::words; ++i) value.unpack<T>(first, i, access.word[i]);
    }
    return value;
  }

  template <class T>
  CONVOY_KERNEL void store(T* destination) const {
    if (!is_wide(destination)) {
      for (int i = 0; i < N; ++i) kernels::store(destination + i, lane[i]);
      return;
    }
    for (int first = 0; first < N; first += Access<T>::elements) {
      Access<T> access;
      for (int i = 0; i < Access<T>::words; ++i) access.word[i] = packed<T>(first, i);
      write(destination + first, access);
    }
  }

 private:
  template <class T>
  static constexpr int access_bytes = N * sizeof(T) < widest_access ? N * sizeof(T) : widest_access;

  /// The bits that one instruction moves.
  template <class T>
  struct alignas(access_bytes<T>) Access {
    static constexpr int elements = access_bytes<T> / sizeof(T);
    static constexpr int words = access_bytes<T> / sizeof(uint32_t);
    uint32_t word[words];
  };

  template <class T>
  CONVOY_KERNEL static bool is_wide(const T* address) {
    const bool suits = reinterpret_cast<uintptr_t>(address) % access_bytes<T> == 0;
#ifndef __CUDA_ARCH__
    // A simulated device runs this on the host, and must fault where a real one would.
    if (IsAligned && !suits) __builtin_trap();
#endif
    return IsAligned || suits;
  }

  template <class T>
  CONVOY_KERNEL static Access<T> read(const T* source) {
#ifdef __CUDA_ARCH__
    return *reinterpret_cast<const Access<T>*>(source);
#else
    Access<T> access;
    __builtin_memcpy(&access, source, sizeof access);
    return access;
#endif
  }

  template <class T>
  CONVOY_KERNEL static void write(T* destination, const Access<T>& access) {
#ifdef __CUDA_ARCH__
    if constexpr (!IsAligned && Access<T>::words == 4) {
      // Unlike an assignment, this cannot be merged with the narrow stores of the other branch.
      const uint32_t* word = access.word;
      __stwb(reinterpret_cast<uint4*>(destination), {word[0], word[1], word[2], word[3]});
    } else {
      *reinterpret_cast<Access<T>*>(destination) = access;
    }
#else
    __builtin_memcpy(static_cast<void*>(destination), &access, sizeof access);
#endif
  }

  /// Sets the lanes that word `i` holds, of an access that starts at the lane `first`.
  template <class T>
  CONVOY_KERNEL void unpack(int first, int i, uint32_t word) {
    if constexpr (Half<T>) {
      lane[first + 2 * i] = from_half<T, float>(word & 0xffff);
      lane[first + 2 * i + 1] = from_half<T, float>(word >> 16);
    } else {
      lane[first + i] = __builtin_bit_cast(float, word);
    }
  }

  template <class T>
  CONVOY_KERNEL uint32_t packed(int first, int i) const {
    if constexpr (Half<T>) {
      return to_half_pair<T>(lane[first + 2 * i], lane[first + 2 * i + 1]);
    } else {
      return __builtin_bit_cast(uint32_t, lane[first + i]);
    }
  }
};

/// It serves any kernel at any address.
using Quad = Pack<4, false>;

/// One whole access of tensors that are stored as T.
template <class T>
using AlignedPack = Pack<widest_access / sizeof(T), true>;

}  // namespace convoy::kernels
