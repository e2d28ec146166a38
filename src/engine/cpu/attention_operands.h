// What the forms of fused attention share: finding a head's rows, and copying them into fp32.
#pragma once

#include <numbers>
#include <utility>

#include "blocks.h"
#include "convoy/kernels/math.h"
#include "stage.h"
#include "toolkit.h"

namespace convoy::cpu {

/// Hands out a thread's staging memory in whole cache lines. With a null start it only measures.
class StagingCursor {
 public:
  explicit StagingCursor(float* start) : start_(start) {}

  float* take(int64_t floats) {
    const int64_t offset = std::exchange(taken_, taken_ + round_up(floats, product_lanes));
    return start_ == nullptr ? nullptr : start_ + offset;
  }
  int64_t taken() const { return taken_; }

 private:
  float* start_;
  int64_t taken_ = 0;
};

/// One head of one sample.
struct Head {
  int64_t sample;
  int64_t index;
};

struct AttentionOperands {
  AttentionOperands(const AttentionCommand& given, const Toolkit& tools)
      : command(given),
        toolkit(tools),
        visibility{given.shape.keys, given.shape.is_causal, given.key_tokens, given.first_position},
        head_size(given.shape.head_size),
        padded_size(round_up(head_size, product_lanes)),
        feature_row(padded_size | product_lanes),
        heads_per_group(given.shape.heads / given.shape.kv_heads),
        score_scale(given.scale * std::numbers::log2e_v<float>) {}

  const StorageKernels& copies() const { return toolkit.for_type(command.shape.type); }
  const AttentionLoops& loops() const { return toolkit.products->attention; }
  void multiply(const Product& product) const { toolkit.products->multiply(product); }

  /// Whether the tensors' rows are fp32 in whole vectors, as staged rows are.
  bool has_whole_vectors() const {
    return command.shape.type == DType::f32 && head_size == padded_size;
  }

  /// Of q, y or their gradients.
  MatrixPart query_rows(const void* tensor, Head head, Range queries) const {
    return rows_of(tensor, command.shape.queries, command.shape.heads, head, queries);
  }

  /// Of k, v or their gradients.
  MatrixPart key_rows(const void* tensor, Head head, Range keys) const {
    return rows_of(tensor, command.shape.keys, command.shape.kv_heads, head, keys);
  }

  /// Where a head's queries start in log_sums and deltas.
  int64_t first_sum(Head head) const {
    return (head.sample * command.shape.heads + head.index) * command.shape.queries;
  }

  /// Calls visit(i) for each padded key, counted from the first of `keys`.
  template <class Visit>
  void for_each_padded(int64_t sample, Range keys, const Visit& visit) const {
    if (visibility.key_tokens == nullptr) return;
    for (int64_t i = 0; i < keys.size(); ++i) {
      if (visibility.is_padding(sample, keys.begin + i)) visit(i);
    }
  }

  /// Asks for rows in the second-level cache. The processor does not foresee the jumps between
  /// them.
  void prefetch(const MatrixPart& part) const {
    constexpr int64_t line = 64;
    const int64_t stored = size_of(command.shape.type);
    for (int64_t row = 0; row < part.rows; ++row) {
      const char* first = static_cast<const char*>(part.first) + row * part.row * stored;
      for (int64_t i = 0; i < part.columns * stored; i += line) __builtin_prefetch(first + i, 0, 2);
    }
  }

  /// Copies some rows of k or v to [key, feature_row]. Padded keys become zeros.
  void copy_keys(const void* tensor, Head head, Range keys, float* to) const {
    copies().copy(key_rows(tensor, head, keys), to, feature_row);
    for_each_padded(head.sample, keys,
                    [&](int64_t i) { std::fill_n(to + i * feature_row, padded_size, 0.0F); });
  }

  AttentionCommand command;
  const Toolkit& toolkit;
  kernels::KeyVisibility visibility;
  int64_t head_size;
  int64_t padded_size;
  int64_t feature_row;  ///< The stride of staged rows. It is odd in lines, to use all cache sets.
  int64_t heads_per_group;
  float score_scale;  ///< From q k^T to a logarithm to base 2.

 private:
  MatrixPart rows_of(const void* tensor, int64_t length, int64_t heads, Head head,
                     Range positions) const {
    const int64_t first = (head.sample * length + positions.begin) * heads + head.index;
    return {advanced(tensor, first * head_size, command.shape.type), heads * head_size,
            positions.size(), head_size};
  }
};

/// A Pass takes its staging memory as it is constructed, and has count_pieces() and run(piece).
template <class Pass>
Stage attention_stage(const AttentionCommand& command, Toolkit& toolkit) {
  const auto operands = std::make_shared<const AttentionOperands>(command, toolkit);
  StagingCursor measured(nullptr);
  [[maybe_unused]] const Pass measuring(*operands, measured);
  toolkit.reserve_staging(measured.taken());
  return {Pass::count_pieces(command.shape), [operands](int64_t piece, int thread) {
            StagingCursor staging(operands->toolkit.staging(thread));
            Pass(*operands, staging).run(piece);
          }};
}

/// Turns the total of 2^(score - largest) into an entry of log_sums. V is a float or a vector.
template <class V>
V log_sum_of(V largest, V total) {
  return kernels::select(total == 0.0F, V{},
                         largest * std::numbers::ln2_v<float> + kernels::log(total));
}

/// Whether the command has too few queries to fill a vector, as when it samples from a cache.
bool has_few_queries(const AttentionCommand& command);

void add_few_query_stages(const AttentionCommand& command, Toolkit& toolkit, Stages& stages);

}  // namespace convoy::cpu
