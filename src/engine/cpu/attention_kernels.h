// The inner loops of fused attention, beside its products. The warning in product_kernels.h holds.
//
// Scores are logarithms to base 2 here. Most loops hold a query in each lane, so no sum runs across
// a vector, and its width cannot change a bit.
#pragma once

#include "convoy/kernels/attention_mask.h"

namespace convoy::cpu {

/// The most queries that are taken at once, and the stride of every matrix [anything, query].
constexpr int64_t block_queries = 64;

/// The largest of no scores. It is finite, so that differences from it are numbers.
constexpr float no_score = -0x1p127F;

/// scores[key, query].
struct ScorePatch {
  float* scores;
  int64_t keys;
  int64_t queries;       ///< A multiple of product_lanes.
  const float* dropout;  ///< A factor for each score, or null.
};

/// A softmax that sees its keys a patch at a time. Each array has an entry for each query.
struct RunningSoftmax {
  float* largest;
  float* total;  ///< Of 2^(score - largest).
  float* decay;  ///< What the last patch multiplied the earlier keys' weights by.
};

/// Where a patch lies, for dropout. Its first query and key are multiples of 16.
struct PatchPlace {
  kernels::SlotInfo slot;
  uint32_t sample;
  uint32_t head;
  uint32_t query;
  uint32_t key;
};

/// What the backward pass of a patch reads beside its scores.
struct ScoreGradient {
  const float* log_sums;  ///< For each query.
  const float* deltas;    ///< Likewise.
  float* gradients;       ///< [key, query].
  float scale;
};

struct AttentionLoops {
  /// Gives minus infinity to each score whose query is less than its key plus `diagonal`.
  void (*hide_later_keys)(const ScorePatch&, int64_t diagonal);

  /// Writes a patch's dropout factors, for its keys up to a multiple of 16.
  void (*draw)(const kernels::AttentionDropout&, const PatchPlace&, const ScorePatch&, float* to);

  /// Turns scores into 2^(score - largest), after dropout.
  void (*advance_softmax)(const ScorePatch&, const RunningSoftmax&);

  /// Turns scores into probabilities after dropout, and the gradients of those into the gradients
  /// of q k^T.
  void (*differentiate_softmax)(const ScorePatch&, const ScoreGradient&);

  /// matrix[row, query] *= factors[query].
  void (*scale_queries)(float* matrix, int64_t rows, int64_t queries, const float* factors);

  /// Turns one query's scores into 2^(score - largest), and returns their total. `count` is a
  /// multiple of product_lanes.
  float (*exponentiate_row)(float* scores, int64_t count, float* largest);
};

}  // namespace convoy::cpu
