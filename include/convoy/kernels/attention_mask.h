// Which keys a query sees, and which of its probabilities dropout keeps. Every form of attention,
// on every engine, takes both rules from here.
#pragma once

#include "convoy/kernels/random.h"

namespace convoy::kernels {

/// The keys that the queries of a micro-batch see. `query` counts from the first one of the op.
struct KeyVisibility {
  int64_t keys;
  bool is_causal;
  const int32_t* key_tokens;      ///< [sample, key], or null. A negative entry is padding.
  const int32_t* first_position;  ///< Of the first query among the keys, or null for 0.

  /// The query sees no key from this one on. The result is in [0, keys].
  CONVOY_KERNEL int64_t end(int64_t query) const {
    if (!is_causal) return keys;
    const int64_t next = (first_position != nullptr ? *first_position : 0) + query + 1;
    return next < 0 ? 0 : (next < keys ? next : keys);
  }

  CONVOY_KERNEL bool is_padding(int64_t sample, int64_t key) const {
    return key_tokens != nullptr && key_tokens[sample * keys + key] < 0;
  }

  CONVOY_KERNEL bool sees(int64_t sample, int64_t query, int64_t key) const {
    return key < end(query) && !is_padding(sample, key);
  }
};

/// Dropout of attention's probabilities. A draw gives 16 bits to each of eight elements in a tile
/// of 16 queries by 16 keys: queries {q, q + 8} by keys {k, k + 1, k + 8, k + 9}, where q < 8 and k
/// is even and under 8. Those are the elements that one thread holds of a tensor core's result. In
/// the transposed tile, a thread needs two draws.
struct AttentionDropout {
  RandomStream random;
  uint32_t threshold;  ///< An element is kept if its 16 bits are at least this. 0 keeps all.
  float scale;         ///< What the kept probabilities are multiplied by.

  static constexpr uint32_t levels = 1 << 16;

  /// The probability, in [0, 1], is rounded to a multiple of 2^-16, and the scale is that of the
  /// rounded one.
  CONVOY_KERNEL static AttentionDropout of(float probability, uint64_t key) {
    const auto halves = static_cast<uint32_t>(probability * (2 * levels));
    const uint32_t dropped = (halves + 1) / 2;
    const auto kept = static_cast<float>(levels - dropped);
    return {{key}, dropped, dropped < levels ? levels / kept : 0.0F};
  }

  /// The first two words of the counter. They allow 2^21 queries and 2^12 heads.
  CONVOY_KERNEL static uint32_t key_word(uint32_t key) { return key >> 4 << 2 | (key >> 1 & 3); }
  CONVOY_KERNEL static uint32_t query_word(uint32_t head, uint32_t query) {
    return head << 20 | query >> 4 << 3 | (query & 7);
  }

  /// The draw that covers an element. `sample` is the row of the micro-batch, and `head` is q's.
  CONVOY_KERNEL FourWords draw(const SlotInfo& slot, uint32_t sample, uint32_t head, uint32_t query,
                               uint32_t key) const {
    return philox({{key_word(key), query_word(head, query), slot.first_sample + sample, slot.step}},
                  random.key);
  }

  /// The word of its draw that holds an element. An even key has the low half, and an odd one the
  /// high half.
  CONVOY_KERNEL static uint32_t word_of(uint32_t query, uint32_t key) {
    return (key >> 2 & 2) | (query >> 3 & 1);
  }

  CONVOY_KERNEL bool keeps(uint32_t word, uint32_t key) const {
    return ((key & 1) != 0 ? word >> 16 : word & 0xFFFF) >= threshold;
  }

  /// Whether dropout keeps an element, given the draw that covers it.
  CONVOY_KERNEL bool keeps(const FourWords& bits, uint32_t query, uint32_t key) const {
    return keeps(bits.word[word_of(query, key)], key);
  }
};

}  // namespace convoy::kernels
