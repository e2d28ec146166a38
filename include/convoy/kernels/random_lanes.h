// A random number for each lane of a vector. Element i of a sample gets word i % 4 of block i / 4,
// at every vector width.
#pragma once

#include "convoy/kernels/half.h"
#include "convoy/kernels/random.h"
#include "convoy/kernels/shuffle.h"

namespace convoy::kernels {

#ifndef __CUDACC__
/// Philox on each group of four lanes. A round takes four instructions, however wide the vector is.
template <class V>
struct VectorPhilox {
  using Words = typename LanesOf<V>::Words;
  typedef uint64_t Pairs __attribute__((vector_size(sizeof(V))));

  /// Returns words_of(g) in each group g.
  template <class WordsOf>
  CONVOY_KERNEL static Words by_group(const WordsOf& words_of) {
    Words words{};
#pragma GCC unroll 16
    for (uint32_t lane = 0; lane < width<V>; ++lane)
      words[lane] = words_of(lane / 4).word[lane % 4];
    return words;
  }

  CONVOY_KERNEL static Words repeated(FourWords words) {
    return by_group([&](uint32_t /*group*/) CONVOY_LAMBDA { return words; });
  }

  /// The 64-bit products of the even lanes. GCC does not find the one instruction for this.
  CONVOY_KERNEL static Words wide_products(Words a, Words b) {
#if defined(__AVX2__)
    asm("vpmuludq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#elif defined(__SSE2__)
    asm("pmuludq %1, %0" : "+x"(a) : "x"(b));
    return a;
#else
    return __builtin_bit_cast(Words, (__builtin_bit_cast(Pairs, a) & UINT32_MAX) *
                                         (__builtin_bit_cast(Pairs, b) & UINT32_MAX));
#endif
  }

  /// Group g gets RandomStream::draw() of block `first` + g.
  CONVOY_KERNEL static Words draw(uint64_t key, uint32_t step, uint32_t sample, uint64_t first) {
    const Words groups = by_group([](uint32_t g) CONVOY_LAMBDA { return FourWords{{g}}; });
    const Words reversal = by_group([](uint32_t g) CONVOY_LAMBDA {
      return FourWords{{4 * g + 3, 4 * g + 2, 4 * g + 1, 4 * g}};
    });
    const Pairs is_block = __builtin_bit_cast(Pairs, repeated({{UINT32_MAX, UINT32_MAX}}));
    const Pairs blocks = (__builtin_bit_cast(Pairs, groups) + first) & is_block;
    Words counter = __builtin_bit_cast(Words, blocks) | repeated({{0, 0, sample, step}});
    Words keys = repeated({{static_cast<uint32_t>(key), 0, static_cast<uint32_t>(key >> 32)}});
#pragma GCC unroll 10
    for (int round = 0; round < Philox::rounds; ++round) {
      const Words products =
          wide_products(counter, repeated({{Philox::first_factor, 0, Philox::second_factor}}));
      const auto odd_words = __builtin_bit_cast(Words, __builtin_bit_cast(Pairs, counter) >> 32);
      counter = shuffled(products, products, reversal) ^ (odd_words ^ keys);
      keys += repeated({{Philox::low_key_step, 0, Philox::high_key_step}});
    }
    return counter;
  }
};
#endif

/// Uniform in [0, 1), for the elements from `element` on of sample `row` of a micro-batch. For a
/// vector, `element` must be a multiple of 4.
template <class V>
CONVOY_KERNEL V uniform_lanes(const RandomStream& random, const SlotInfo& slot, int64_t row,
                              int64_t element) {
  const int64_t block = element >> 2;
  if constexpr (width<V> == 1) {
    const FourWords bits = random.draw(slot, row, block);
    // An index that is no constant would move the words out of a GPU's registers.
    const uint32_t even = (element & 2) == 0 ? bits.word[0] : bits.word[2];
    const uint32_t odd = (element & 2) == 0 ? bits.word[1] : bits.word[3];
    return unit_interval((element & 1) == 0 ? even : odd);
  } else if constexpr (std::is_class_v<V>) {
    V numbers;
    for (int group = 0; group < width<V> / 4; ++group) {
      const FourWords bits = random.draw(slot, row, block + group);
      for (int k = 0; k < 4; ++k) numbers[4 * group + k] = unit_interval(bits.word[k]);
    }
    return numbers;
  } else {
#ifndef __CUDACC__
    const auto words = VectorPhilox<V>::draw(random.key, slot.step,
                                             slot.first_sample + static_cast<uint32_t>(row), block);
    return __builtin_convertvector(__builtin_bit_cast(decltype(V{} < V{}), words >> 8), V) *
           0x1p-24F;
#endif
  }
}

}  // namespace convoy::kernels
