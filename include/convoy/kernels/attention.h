// The row kernels of attention's composed form. That form works on a few groups at a time, where a
// group is one sample's head of k and v, with the heads of q that read it. It packs each group's
// operands into matrices of their own, so that one batched product serves all groups.
#pragma once

#include "convoy/kernels/attention_mask.h"
#include "convoy/kernels/math.h"
#include "convoy/kernels/sums.h"

namespace convoy::kernels {

struct HeadPlace {
  int64_t sample;
  int64_t position;
  int64_t head;
};

/// The rows [group, position, head of the group] that are packed from a tensor [sample, position,
/// head, feature]. They count in 32 bits, in which a GPU divides much faster.
struct HeadRows {
  uint32_t first_group;
  uint32_t groups_per_sample;
  uint32_t heads_per_group;
  uint32_t rows_per_group;
  int64_t first_position;
  int64_t length;  ///< The tensor's positions. Rows beyond them only pad a matrix.

  CONVOY_KERNEL int64_t heads() const { return int64_t{groups_per_sample} * heads_per_group; }

  CONVOY_KERNEL HeadPlace place(int64_t row) const {
    const uint32_t group = first_group + static_cast<uint32_t>(row) / rows_per_group;
    const uint32_t within = static_cast<uint32_t>(row) % rows_per_group;
    return {group / groups_per_sample, first_position + within / heads_per_group,
            group % groups_per_sample * heads_per_group + within % heads_per_group};
  }

  /// Into [sample, position, head].
  CONVOY_KERNEL int64_t by_position(const HeadPlace& at) const {
    return (at.sample * length + at.position) * heads() + at.head;
  }

  /// Into [sample, head, position].
  CONVOY_KERNEL int64_t by_head(const HeadPlace& at) const {
    return (at.sample * heads() + at.head) * length + at.position;
  }
};

/// Where a row starts in the packed matrices and in the tensor.
struct HeadCopy {
  int64_t packed;
  int64_t stored;
  bool is_used;
};

/// Over the grid (packed row, feature). Positions that the last query does not see become zeros, so
/// that whatever they held cannot reach a product.
template <class T>
struct PackHeads {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "pack_heads");
  using Stored = T;
  HeadRows rows;
  KeyVisibility visibility;
  int64_t last_query;
  int64_t head_size;
  const T* x;
  T* packed;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, packed, head_size); }

  CONVOY_KERNEL HeadCopy locate(int64_t row) const {
    const HeadPlace at = rows.place(row);
    return {row * head_size, rows.by_position(at) * head_size,
            visibility.sees(at.sample, last_query, at.position)};
  }

  template <class V>
  CONVOY_KERNEL void run(const HeadCopy& row, int64_t c) const {
    store(packed + row.packed + c, row.is_used ? load<V>(x + row.stored + c) : V{});
  }
};

/// The way back, times a factor.
template <class T>
struct UnpackHeads {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "unpack_heads");
  using Stored = T;
  HeadRows rows;
  int64_t head_size;
  float factor;
  const float* packed;
  T* y;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(packed, y, head_size); }

  CONVOY_KERNEL HeadCopy locate(int64_t row) const {
    const HeadPlace at = rows.place(row);
    return {row * head_size, rows.by_position(at) * head_size, at.position < rows.length};
  }

  template <class V>
  CONVOY_KERNEL void run(const HeadCopy& row, int64_t c) const {
    if (row.is_used) store(y + row.stored + c, load<V>(packed + row.packed + c) * factor);
  }
};

/// 1 in each lane whose bit is set, and otherwise 0.
template <class V>
CONVOY_KERNEL V ones_at(uint32_t bits) {
  if constexpr (width<V> == 1) {
    return static_cast<float>(bits & 1);
  } else {
    V ones{};
    for (int lane = 0; lane < width<V>; ++lane) ones[lane] = static_cast<float>(bits >> lane & 1);
    return ones;
  }
}

/// q k^T for some packed queries, as [packed row, key].
struct ScoreRows {
  HeadRows rows;
  KeyVisibility visibility;
  float scale;
  int64_t columns;
  const float* products;

  struct Row {
    HeadPlace place;
    int64_t start;
    int64_t end_key;
  };

  CONVOY_KERNEL Row locate(int64_t row) const {
    const HeadPlace at = rows.place(row);
    return {at, row * columns, visibility.end(at.position)};
  }

  /// A hidden key scores minus infinity.
  template <class V>
  CONVOY_KERNEL V scores(const Row& row, int64_t key) const {
    const int64_t seen = at_most(row.end_key - key, width<V>);
    if (seen <= 0) return splat<V>(-INFINITY);
    const V all = load<V>(products + row.start + key) * scale;
    if (seen == width<V> && visibility.key_tokens == nullptr) return all;
    uint32_t bits = 0;
    CONVOY_ROLLED
    for (int lane = 0; lane < seen; ++lane) {
      bits |= (visibility.is_padding(row.place.sample, key + lane) ? 0U : 1U) << lane;
    }
    return select(ones_at<V>(bits) > 0.0F, all, splat<V>(-INFINITY));
  }
};

/// The state of a sum of exponentials, which is total * exp(largest).
struct ExponentialSums {
  enum { largest, total, terms };

  /// The largest of no scores. It is finite, so that differences from it are numbers.
  static constexpr float none = -0x1p127F;

  template <class V>
  CONVOY_KERNEL static void merge(Partial<V, ExponentialSums>& a,
                                  const Partial<V, ExponentialSums>& b) {
    const V most = larger(a[largest], b[largest]);
    a = {{most, a[total] * exp(a[largest] - most) + b[total] * exp(b[largest] - most)}};
  }
};

struct AttentionLogSums {
  static constexpr const char* name = "attention_log_sums";
  static constexpr Direction direction = Direction::along_rows;
  using State = ExponentialSums;
  using Stored = float;
  ScoreRows block;
  float* log_sums;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(block.products, block.columns); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    const ScoreRows::Row row = block.locate(run.row);
    V most = splat<V>(State::none);
    CONVOY_ROLLED
    for (int32_t i = 0; i < run.count; ++i) {
      most = larger(block.scores<V>(row, run.column_of(i)), most);
    }
    V total{};
    CONVOY_ROLLED
    for (int32_t i = 0; i < run.count; ++i) {
      total += exp(block.scores<V>(row, run.column_of(i)) - most);
    }
    return {{most, total}};
  }

  CONVOY_KERNEL void finish(int64_t row, const Partial<float, State>& sums) const {
    log_sums[block.rows.by_head(block.rows.place(row))] =
        sums[State::total] == 0 ? 0.0F : sums[State::largest] + log(sums[State::total]);
  }
};

/// Over the grid (packed row, key): the probabilities after dropout, which weigh the values. In the
/// backward pass, also the gradient of the scores. Each output may take its fp32 input's place.
template <class T>
struct AttentionWeights {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "attention_weights");
  using Stored = T;
  ScoreRows block;
  AttentionDropout dropout;
  const SlotInfo* slot;
  const float* log_sums;
  T* weights;
  const float* deltas = nullptr;  ///< These three are null in the forward pass.
  const float* dweights = nullptr;
  T* dscores = nullptr;

  CONVOY_KERNEL bool is_aligned() const {
    return all_aligned(block.products, block.columns, weights, dweights, dscores);
  }

  CONVOY_KERNEL ScoreRows::Row locate(int64_t row) const { return block.locate(row); }

  template <class V>
  CONVOY_KERNEL void run(const ScoreRows::Row& row, int64_t key) const {
    const int64_t query = block.rows.by_head(row.place);
    const V probability = exp(block.scores<V>(row, key) - log_sums[query]);
    const V factor = dropout_factor<V>(row, key);
    const int64_t i = row.start + key;
    store(weights + i, probability * factor);
    if (dscores == nullptr) return;
    store(dscores + i, probability * (load<V>(dweights + i) * factor - deltas[query]));
  }

  template <class V>
  CONVOY_KERNEL V dropout_factor(const ScoreRows::Row& row, int64_t first_key) const {
    if (dropout.threshold == 0 || first_key >= row.end_key) return splat<V>(1);
    const auto query = static_cast<uint32_t>(row.place.position);
    uint32_t kept = 0;
    uint32_t word = 0;
    CONVOY_ROLLED
    for (int lane = 0; lane < width<V>; ++lane) {
      const auto key = static_cast<uint32_t>(first_key + lane);
      if (lane == 0 || key % 2 == 0) {
        word = dropout
                   .draw(*slot, static_cast<uint32_t>(row.place.sample),
                         static_cast<uint32_t>(row.place.head), query, key)
                   .word[AttentionDropout::word_of(query, key)];
      }
      kept |= (dropout.keeps(word, key) ? 1U : 0U) << lane;
    }
    return ones_at<V>(kept) * dropout.scale;
  }
};

/// deltas[sample, head, query] = the sums of dy * y over each head's features.
template <class T>
struct AttentionDeltas {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "attention_deltas");
  static constexpr Direction direction = Direction::along_rows;
  using State = Sums<1>;
  using Stored = T;
  HeadRows rows;  ///< With one group to a sample, they are in the tensors' own order.
  const T* y;
  const T* dy;
  float* deltas;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(y, dy); }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& run) const {
    V sum{};
    CONVOY_FOUR_AT_A_TIME
    for (int32_t i = 0; i < run.count; ++i) sum += load<V>(y + run[i]) * load<V>(dy + run[i]);
    return {{sum}};
  }

  CONVOY_KERNEL void finish(int64_t row, const Partial<float, State>& sum) const {
    deltas[rows.by_head(rows.place(row))] = sum[0];
  }
};

using AttentionKernels =
    decltype(ForEachStorage<PackHeads, UnpackHeads, AttentionWeights, AttentionDeltas>() +
             KernelList<AttentionLogSums>());

}  // namespace convoy::kernels
