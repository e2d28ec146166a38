// Scaled dot-product attention. device/attention.h has the shapes and the definition.
#pragma once

#include "convoy/graph/op.h"

namespace convoy::ops {

struct AttentionOptions {
  bool is_causal = false;
  std::optional<float> scale;  ///< By default 1 / sqrt(head_size).
  float dropout = 0;           ///< The share of the probabilities that is dropped.
  uint64_t key = 0;            ///< It stands for the seed and the layer.
  bool masks_padding = false;  ///< It takes tokens[sample, key], and hides the negative ones' keys.
  /// It takes the first query's position[1] among the keys, which are then a cache that holds
  /// nothing of use after the last query. It must be causal, and has no gradient.
  bool takes_position = false;
};

/// (q[sample, query, head, feature], k and v[sample, key, kv_head, feature], and as the options
/// say: tokens, position, step info for dropout) -> y in the shape of q, and a by-product. What it
/// keeps for the backward pass is linear in the length.
///
/// Padded keys, and keys after the last query, may hold anything in k and v, even NaN. They reach
/// no result, and their gradients are zero. Every other key, and all of q and dy, must be finite,
/// since a probability of zero does not hide a NaN from a product. A query that sees no key gives
/// zeros. Causal queries start at the first key, as in PyTorch, unless they are given a position.
OpPtr attention(const AttentionOptions& options);

}  // namespace convoy::ops
