// Holds an engine's fused attention to float64 sums.
#pragma once

#include <optional>

#include "convoy/selftest/selftest.h"

namespace convoy {

struct AttentionTrial {
  AttentionShape shape;  ///< Its type has 16 bits.
  float dropout = 0;
  /// Then the first sample has padding here and there, and the second one in its first half.
  bool has_padding = false;
  /// The keys are then a cache, with NaNs after the last query. It rules out a backward pass.
  std::optional<int32_t> first_position;
  bool has_backward = true;
};

/// Runs the fused commands alone, twice, on random numbers. It compares all results, and looks for
/// stray writes beside them. `scratch` is engine memory, and what it uses of that is left zeroed.
SelfTestResult try_attention(Engine& engine, const AttentionTrial& trial,
                             std::span<std::byte> scratch);

/// The scratch memory that check_attention() needs.
constexpr int64_t attention_check_bytes = int64_t{2} << 20;

/// Tries each kind of attention in the graph that has_fused_gpu_kernel(), with and without padding.
/// It keeps the type, the head size and what else picks the code that runs, and takes few samples,
/// heads and positions.
std::vector<SelfTestResult> check_attention(Engine& engine, const Graph& graph,
                                            std::span<std::byte> scratch);

}  // namespace convoy
