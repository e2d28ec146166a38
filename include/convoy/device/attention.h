// Scaled dot-product attention as one command, which never stores its scores.
#pragma once

#include <cstddef>

#include "convoy/base/shape.h"
#include "convoy/kernels/step_inputs.h"

namespace convoy {

/// q and y are [batch, queries, heads, head_size], and k and v are [batch, keys, kv_heads,
/// head_size]. Head h of q reads head h / (heads / kv_heads) of k and v.
struct AttentionShape {
  int64_t batch = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t head_size = 1;
  DType type = DType::f32;  ///< Of all four, and of their gradients. Sums are in fp32.
  bool is_causal = false;   ///< A query then sees no key after its own position.
};

enum class AttentionPass {
  forward,  ///< Writes y and log_sums.
  backward  ///< Reads those and dy, and writes dq, dk and dv.
};

/// y = dropout(softmax(scale * q k^T + mask)) v. A query that sees no key gives zeros.
///
/// The next `replaces` commands are its composed form, which does the same with matrix products
/// and row kernels. An engine runs either it or them, going by the shape and the device alone.
struct AttentionCommand {
  AttentionPass pass = AttentionPass::forward;
  AttentionShape shape;
  float scale = 1;

  const void* q = nullptr;
  const void* k = nullptr;
  const void* v = nullptr;
  void* y = nullptr;
  /// [batch, heads, queries]: the logarithm of the sum of exp(score) over the keys that a query
  /// sees, from which the backward pass computes the probabilities again. 0 if it sees none.
  float* log_sums = nullptr;

  const void* dy = nullptr;
  void* dq = nullptr;
  void* dk = nullptr;
  void* dv = nullptr;
  /// [batch, heads, queries]: the sums of dy * y over each head, which earlier commands wrote.
  const float* deltas = nullptr;

  /// [batch, keys], or null. No query sees a key whose entry is negative.
  const int32_t* key_tokens = nullptr;
  /// The position of the first query among the keys, or null for 0. Only a forward pass has one.
  const int32_t* first_position = nullptr;

  float dropout = 0;
  uint64_t dropout_key = 0;
  const kernels::SlotInfo* slot = nullptr;  ///< Null without dropout.

  int64_t replaces = 0;
};

}  // namespace convoy
