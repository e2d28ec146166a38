// Softmax and dropout for fused attention; see attention_kernels.h.
#pragma once

#include "vector.h"

namespace convoy::cpu::simd {

typedef uint32_t Words __attribute__((vector_size(sizeof(Vector))));

CONVOY_KERNEL Vector filled(float value) {
  return kernels::splat<Vector>(value);
}

/// With a NaN on either side, it gives `b`.
CONVOY_KERNEL Vector larger(Vector a, Vector b) {
#if CONVOY_LANES == 16
  return _mm512_maskz_max_ps(0xffff, a, b);  // GCC 12 warns about the form without a mask.
#else
  return _mm256_max_ps(a, b);
#endif
}

/// 2^x for x below 127, within 3e-7 relative error. It is 0 from -127 down, and NaN stays NaN.
CONVOY_KERNEL Vector exp2(Vector x) {
  constexpr float bias = 0x1.8p23F + 127;  // leaves the nearest integer plus 127 in the lowest bits
  // (ln 2)^k / k!, from k = 5 down to 0.
  constexpr float terms[] = {1.33335581e-3F, 9.61812911e-3F, 5.55041087e-2F,
                             0.240226507F,   0.693147181F,   1};
  const Vector clamped = larger(filled(-127), x);
  const Vector biased = clamped + bias;
  const Vector fraction = clamped - (biased - bias);
  Vector series = filled(1.54035304e-4F);
  CONVOY_UNROLLED
  for (const float term : terms) series = fused(series, fraction, filled(term));
  return series * __builtin_bit_cast(Vector, __builtin_bit_cast(Words, biased) << 23);
}

static void hide_later_keys(const ScorePatch& given, int64_t diagonal) {
  const ScorePatch patch = given;
  const auto numbers = kernels::lane_numbers<Vector>();
  for (int64_t key = 0; key < patch.keys; ++key) {
    float* row = patch.scores + key * block_queries;
    for (int64_t query = 0; query < key + diagonal && query < patch.queries; query += lanes) {
      const auto hidden = static_cast<float>(key + diagonal - query);
      store(row + query, numbers < hidden ? filled(-INFINITY) : load(row + query));
    }
  }
}

/// The factors of 16 keys by 16 queries.
CONVOY_KERNEL void draw_square(const kernels::AttentionDropout& dropout, const PatchPlace& at,
                               float* to) {
  // The draws of the first 8 keys and queries cover the square. This loop is for the vectoriser.
  uint32_t drawn[4][32];
  for (uint32_t i = 0; i < 32; ++i) {
    const kernels::FourWords bits =
        dropout.draw(at.slot, at.sample, at.head, at.query + i % 8, at.key + i / 8 * 2);
    for (int word = 0; word < 4; ++word) drawn[word][i] = bits.word[word];
  }
  CONVOY_UNROLLED
  for (uint32_t key = 0; key < 16; key += 2) {
    uint32_t pairs[16];
    for (uint32_t query = 0; query < 16; query += 8) {
      const uint32_t* words = drawn[kernels::AttentionDropout::word_of(query, key)];
      __builtin_memcpy(pairs + query, words + size_t{key % 8} * 4, 8 * sizeof(uint32_t));
    }
    for (int query = 0; query < 16; query += lanes) {
      Words words;
      __builtin_memcpy(&words, pairs + query, sizeof words);
      float* even = to + key * block_queries + query;
      store(even, (words & 0xFFFF) >= dropout.threshold ? filled(dropout.scale) : Vector{});
      store(even + block_queries,
            words >> 16 >= dropout.threshold ? filled(dropout.scale) : Vector{});
    }
  }
}

static void draw_dropout(const kernels::AttentionDropout& given, const PatchPlace& corner,
                         const ScorePatch& patch, float* to) {
  const kernels::AttentionDropout dropout = given;
  PatchPlace at = corner;
  for (uint32_t key = 0; key < patch.keys; key += 16) {
    for (uint32_t query = 0; query < patch.queries; query += 16) {
      at.key = corner.key + key;
      at.query = corner.query + query;
      draw_square(dropout, at, to + key * block_queries + query);
    }
  }
}

/// Of one vector of queries, over its keys and `largest`.
CONVOY_KERNEL Vector largest_score(const float* scores, int64_t keys, Vector largest) {
  Vector other = load(scores + (keys - 1) * block_queries);  // A second chain hides the latency.
  for (int64_t key = 0; key + 1 < keys; key += 2) {
    largest = larger(load(scores + key * block_queries), largest);
    other = larger(load(scores + (key + 1) * block_queries), other);
  }
  return larger(other, largest);
}

static void advance_softmax(const ScorePatch& given, const RunningSoftmax& state) {
  const ScorePatch patch = given;
  for (int64_t query = 0; query < patch.queries; query += lanes) {
    const Vector before = load(state.largest + query);
    const Vector largest = largest_score(patch.scores + query, patch.keys, before);
    store(state.largest + query, largest);
    store(state.decay + query, exp2(before - largest));
  }
  for (int64_t query = 0; query < patch.queries; query += lanes) {
    const Vector largest = load(state.largest + query);
    Vector total{};
    for (int64_t i = query; i < patch.keys * block_queries; i += block_queries) {
      const Vector weight = exp2(load(patch.scores + i) - largest);
      total += weight;
      store(patch.scores + i, patch.dropout != nullptr ? weight * load(patch.dropout + i) : weight);
    }
    store(state.total + query, fused(load(state.total + query), load(state.decay + query), total));
  }
}

static void differentiate_softmax(const ScorePatch& given, const ScoreGradient& operands) {
  const ScorePatch patch = given;
  const ScoreGradient with = operands;
  for (int64_t query = 0; query < patch.queries; query += lanes) {
    const Vector log_sum = load(with.log_sums + query);
    const Vector offset = load(with.deltas + query) * -with.scale;
    for (int64_t i = query; i < patch.keys * block_queries; i += block_queries) {
      const Vector probability = exp2(load(patch.scores + i) - log_sum);
      Vector weight = probability;
      Vector gradient = load(with.gradients + i);
      if (patch.dropout != nullptr) {
        weight *= load(patch.dropout + i);
        gradient *= load(patch.dropout + i);
      }
      store(patch.scores + i, weight);
      store(with.gradients + i, probability * fused(with.scale, gradient, offset));
    }
  }
}

static void scale_queries(float* matrix, int64_t rows, int64_t queries, const float* factors) {
  for (int64_t query = 0; query < queries; query += lanes) {
    const Vector factor = load(factors + query);
    for (int64_t i = query; i < rows * block_queries; i += block_queries) {
      store(matrix + i, load(matrix + i) * factor);
    }
  }
}

static float exponentiate_row(float* scores, int64_t count, float* largest) {
  Vector each = filled(no_score);
  for (int64_t i = 0; i < count; i += lanes) each = larger(load(scores + i), each);
  float most = no_score;
  for (int lane = 0; lane < lanes; ++lane) most = each[lane] > most ? each[lane] : most;
  *largest = most;

  // The sum has product_lanes parts, whatever the vector's width.
  float total = 0;
  for (int64_t first = 0; first < product_lanes; first += lanes) {
    Vector parts{};
    for (int64_t i = first; i < count; i += product_lanes) {
      const Vector weight = exp2(load(scores + i) - most);
      store(scores + i, weight);
      parts += weight;
    }
    for (int lane = 0; lane < lanes; ++lane) total += parts[lane];
  }
  return total;
}

constexpr AttentionLoops attention_loops{hide_later_keys,       draw_dropout,  advance_softmax,
                                         differentiate_softmax, scale_queries, exponentiate_row};

}  // namespace convoy::cpu::simd
