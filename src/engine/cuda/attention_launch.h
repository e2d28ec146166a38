// How an attention command is cut into launches of the fused kernels.
//
//   kernel            a block owns              and walks through              writes
//   forward           64 queries of a head      the keys that they see         y, log_sums
//   query gradient    the same                  the same                       dq
//   key gradient      64 keys of a kv head      its heads, and their queries   dk, dv
//
// Each result is summed by one warp in the order of that walk, so there are no atomics and no
// workspace. The price is that both gradient kernels compute the probabilities.
#pragma once

#include <vector>

#include "convoy/device/attention.h"
#include "convoy/kernels/attention_mask.h"

namespace convoy::cuda {

enum class AttentionKernel { forward, query_gradient, key_gradient };

inline const char* attention_kernel_name(AttentionKernel kernel) {
  if (kernel == AttentionKernel::forward) return "fused_attention";
  return kernel == AttentionKernel::query_gradient ? "fused_attention_query_gradient"
                                                   : "fused_attention_key_gradient";
}

constexpr int attention_block_rows = 64;
constexpr int attention_block_threads = 128;

/// The kernels' one argument. AttentionCommand describes its members.
struct AttentionOperands {
  const void* q;
  const void* k;
  const void* v;
  void* y;
  float* log_sums;
  const void* dy;
  void* dq;
  void* dk;
  void* dv;
  const float* deltas;
  kernels::KeyVisibility visibility;
  kernels::AttentionDropout dropout;
  const kernels::SlotInfo* slot;
  int queries;
  int keys;
  int heads;
  int kv_heads;
  int head_size;
  float scale;
};

struct AttentionLaunch {
  AttentionKernel kernel;
  DType type;
  int64_t blocks;
  AttentionOperands operands;
};

/// For a command that has_fused_gpu_kernel().
inline std::vector<AttentionLaunch> launches_of(const AttentionCommand& command) {
  const AttentionShape& shape = command.shape;
  const AttentionOperands operands{
      .q = command.q,
      .k = command.k,
      .v = command.v,
      .y = command.y,
      .log_sums = command.log_sums,
      .dy = command.dy,
      .dq = command.dq,
      .dk = command.dk,
      .dv = command.dv,
      .deltas = command.deltas,
      .visibility = {shape.keys, shape.is_causal, command.key_tokens, command.first_position},
      .dropout = kernels::AttentionDropout::of(command.dropout, command.dropout_key),
      .slot = command.slot,
      .queries = static_cast<int>(shape.queries),
      .keys = static_cast<int>(shape.keys),
      .heads = static_cast<int>(shape.heads),
      .kv_heads = static_cast<int>(shape.kv_heads),
      .head_size = static_cast<int>(shape.head_size),
      .scale = command.scale};
  const auto launch = [&](AttentionKernel kernel, int64_t heads, int64_t rows) {
    return AttentionLaunch{kernel, shape.type,
                           shape.batch * heads * ceil_div(rows, attention_block_rows), operands};
  };
  if (command.pass == AttentionPass::forward) {
    return {launch(AttentionKernel::forward, shape.heads, shape.queries)};
  }
  return {launch(AttentionKernel::key_gradient, shape.kv_heads, shape.keys),
          launch(AttentionKernel::query_gradient, shape.heads, shape.queries)};
}

/// The kernel for cudaLaunchKernel. Where it was compiled for a card before sm_80, it only traps.
const void* attention_entry(const AttentionLaunch& launch);

/// The same code for the host, as a Variant has it.
using AttentionBody = void (*)(void** arguments, unsigned blocks, unsigned threads_per_block);
AttentionBody attention_host_body(const AttentionLaunch& launch);

}  // namespace convoy::cuda
