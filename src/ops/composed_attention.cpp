// Attention from batched products and the kernels of kernels/attention.h, which explains groups.
#include "composed_attention.h"

#include "convoy/kernels/attention.h"
#include "convoy/ops/reduce.h"
#include "dense.h"
#include "workspace.h"

namespace convoy::ops {
namespace {

/// How much one round of commands takes on. It decides the bits, and so follows from the shape and
/// the device's model alone.
struct AttentionCut {
  AttentionCut(const AttentionCommand& command, const DeviceModel& device) {
    // A GPU wants few launches. Each of a CPU's lanes has a workspace of its own.
    const int64_t budget = int64_t{device.runs_ahead ? 96 : 2} << 20;
    // Long sequences go beyond the budget before their products get thinner than this.
    constexpr int64_t fewest_rows = 256;
    // Causal queries come in at least so many blocks, which skips 3/8 of the scores.
    constexpr int64_t causal_blocks = 4;
    constexpr int64_t most_groups = 1 << 15;

    const AttentionShape& shape = command.shape;
    const int64_t heads = shape.heads / shape.kv_heads;
    const int64_t stored = size_of(shape.type);
    const bool is_backward = command.pass == AttentionPass::backward;
    keys = round_up(shape.keys, key_multiple);
    const int64_t score_bytes = int64_t{is_backward ? 2 : 1} * (is_half(shape.type) ? 6 : 4);
    const int64_t feature_bytes = (is_backward ? 2 : 1) * stored + 4;
    const int64_t query_bytes = heads * (keys * score_bytes + shape.head_size * feature_bytes);
    const int64_t key_bytes = 2 * keys * shape.head_size * (stored + (is_backward ? 4 : 0));

    int64_t most = (budget - key_bytes) / query_bytes;
    if (shape.is_causal) most = std::min(most, ceil_div(shape.queries, causal_blocks));
    most = std::max(most, ceil_div(fewest_rows, heads));
    queries = ceil_div(shape.queries, ceil_div(shape.queries, most));
    const int64_t all_groups = shape.batch * shape.kv_heads;
    const int64_t fitting = budget / (key_bytes + queries * query_bytes);
    groups =
        ceil_div(all_groups, ceil_div(all_groups, std::clamp<int64_t>(fitting, 1, most_groups)));
  }

  /// Rows of scores are padded to this, which tensor cores and wide accesses need.
  static constexpr int64_t key_multiple = 8;

  int64_t keys;
  int64_t queries;
  int64_t groups;
};

template <class T>
class ComposedAttention {
 public:
  ComposedAttention(Lowering& at, const AttentionCommand& command, bool has_position)
      : at_(at),
        command_(command),
        shape_(command.shape),
        has_position_(has_position),
        cut_(command, at.device()),
        heads_per_group_(shape_.heads / shape_.kv_heads),
        granted_(granted_gemm(at, {.factor_type = shape_.type})) {
    const int64_t rows = element_count({cut_.groups, cut_.queries, heads_per_group_});
    const int64_t key_elements = element_count({cut_.groups, cut_.keys, shape_.head_size});
    k_ = take_array<T>(at, key_elements);
    v_ = take_array<T>(at, key_elements);
    q_ = take_array<T>(at, rows * shape_.head_size);
    result_ = at.take_floats(rows * shape_.head_size);
    products_ = at.take_floats(rows * cut_.keys);
    weights_ = rounded_form(products_, rows * cut_.keys);
    if (command.pass == AttentionPass::forward) return;
    dk_ = at.take_floats(key_elements);
    dv_ = at.take_floats(key_elements);
    dy_ = take_array<T>(at, rows * shape_.head_size);
    dweights_ = at.take_floats(rows * cut_.keys);
    dscores_ = rounded_form(dweights_, rows * cut_.keys);
  }

  void emit() {
    const int64_t all = shape_.batch * shape_.kv_heads;
    at_.unroll(all / cut_.groups, [&](int64_t i) {
      emit_groups({i * cut_.groups, (i + 1) * cut_.groups});
    });
    if (all % cut_.groups != 0) emit_groups({all - all % cut_.groups, all});
  }

 private:
  /// Some queries of some groups, and the keys that they may see.
  struct Block {
    int64_t groups;
    kernels::HeadRows rows;
    int64_t keys;
    bool is_first;

    int64_t all_rows() const { return groups * rows.rows_per_group; }
  };

  T* rounded_form(float* wide, int64_t count) {
    if constexpr (kernels::Half<T>) {
      return take_array<T>(at_, count);
    } else {
      return wide;
    }
  }

  kernels::KeyVisibility visibility() const {
    return {shape_.keys, shape_.is_causal, command_.key_tokens, command_.first_position};
  }

  kernels::HeadRows rows_of(Range groups, int64_t heads, Range positions, int64_t length) const {
    const auto narrow = [](int64_t count) { return static_cast<uint32_t>(count); };
    return {narrow(groups.begin), narrow(shape_.kv_heads),
            narrow(heads),        narrow(positions.size() * heads),
            positions.begin,      length};
  }

  /// The last queries come first. They take all keys, and so start the sums of dk and dv.
  void emit_groups(Range groups) {
    const kernels::HeadRows keys = rows_of(groups, 1, {0, cut_.keys}, shape_.keys);
    pack(command_.k, k_, groups.size(), keys, visibility());
    pack(command_.v, v_, groups.size(), keys, visibility());
    for (int64_t end = shape_.queries; end > 0; end -= cut_.queries) {
      const Range queries{std::max<int64_t>(end - cut_.queries, 0), end};
      Block block{groups.size(), rows_of(groups, heads_per_group_, queries, shape_.queries),
                  cut_.keys, end == shape_.queries};
      if (shape_.is_causal && !has_position_ && !block.is_first) {
        block.keys = std::min(round_up(end, AttentionCut::key_multiple), cut_.keys);
      }
      pack_queries(command_.q, q_, block);
      multiply_by_keys(q_, k_, products_, block);
      command_.pass == AttentionPass::forward ? emit_forward(block) : emit_backward(block);
    }
    if (command_.pass == AttentionPass::forward) return;
    unpack(dk_, command_.dk, groups.size(), keys, command_.scale);
    unpack(dv_, command_.dv, groups.size(), keys, 1);
  }

  void emit_forward(const Block& block) {
    const kernels::AttentionWeights<T> weights = weights_kernel(block);
    reduce(at_, kernels::AttentionLogSums{weights.block, command_.log_sums},
           {block.all_rows(), block.keys}, exponential_work);
    at_.map(weights, block.all_rows(), block.keys, exponential_work);
    sum_over_keys(weights_, v_, block);
    unpack(result_, command_.y, block.groups, block.rows, 1);
  }

  void emit_backward(const Block& block) {
    pack_queries(command_.dy, dy_, block);
    multiply_by_keys(dy_, v_, dweights_, block);
    kernels::AttentionWeights<T> weights = weights_kernel(block);
    weights.deltas = command_.deltas;
    weights.dweights = dweights_;
    weights.dscores = dscores_;
    at_.map(weights, block.all_rows(), block.keys, exponential_work);
    sum_over_queries(weights_, dy_, dv_, block);
    sum_over_queries(dscores_, q_, dk_, block);
    sum_over_keys(dscores_, k_, block);
    unpack(result_, command_.dq, block.groups, block.rows, command_.scale);
  }

  kernels::AttentionWeights<T> weights_kernel(const Block& block) const {
    return {{block.rows, visibility(), command_.scale, block.keys, products_},
            kernels::AttentionDropout::of(command_.dropout, command_.dropout_key),
            command_.slot,
            command_.log_sums,
            weights_};
  }

  void pack(const void* from, T* to, int64_t groups, const kernels::HeadRows& rows,
            const kernels::KeyVisibility& used) {
    at_.map(kernels::PackHeads<T>{rows, used, shape_.queries - 1, shape_.head_size,
                                  static_cast<const T*>(from), to},
            groups * rows.rows_per_group, shape_.head_size);
  }

  void pack_queries(const void* from, T* to, const Block& block) {
    pack(from, to, block.groups, block.rows, {shape_.queries, false, nullptr, nullptr});
  }

  void unpack(const float* from, void* to, int64_t groups, const kernels::HeadRows& rows,
              float factor) {
    at_.map(kernels::UnpackHeads<T>{rows, shape_.head_size, factor, from, static_cast<T*>(to)},
            groups * rows.rows_per_group, shape_.head_size);
  }

  /// c[m, n] = a[m, k] b[k, n] for each group, where each operand's matrices are adjacent.
  GemmCommand product(const Block& block, std::array<int64_t, 3> sizes, const T* a, const T* b,
                      float* c) const {
    GemmCommand gemm = granted_;
    std::tie(gemm.m, gemm.n, gemm.k) = std::tuple_cat(sizes);
    std::tie(gemm.a, gemm.b, gemm.c) = std::tuple(a, b, c);
    gemm.batch = block.groups;
    gemm.a_strides.batch = gemm.m * gemm.k;
    gemm.b_strides.batch = gemm.k * gemm.n;
    gemm.c_strides.batch = gemm.m * gemm.n;
    return gemm;
  }

  /// scores[row, key] = by_row[row, feature] by_key[key, feature]^T.
  void multiply_by_keys(const T* by_row, const T* by_key, float* scores, const Block& block) {
    GemmCommand gemm = product(block, {block.rows.rows_per_group, block.keys, shape_.head_size},
                               by_row, by_key, scores);
    gemm.transpose_b = true;
    gemm.b_strides.batch = cut_.keys * shape_.head_size;
    at_.emit(gemm);
  }

  /// result_[row, feature] = scores[row, key] by_key[key, feature].
  void sum_over_keys(const T* scores, const T* by_key, const Block& block) {
    GemmCommand gemm = product(block, {block.rows.rows_per_group, shape_.head_size, block.keys},
                               scores, by_key, result_);
    gemm.b_strides.batch = cut_.keys * shape_.head_size;
    at_.emit(gemm);
  }

  /// by_key[key, feature] += scores[row, key]^T by_row[row, feature].
  void sum_over_queries(const T* scores, const T* by_row, float* by_key, const Block& block) {
    GemmCommand gemm = product(block, {block.keys, shape_.head_size, block.rows.rows_per_group},
                               scores, by_row, by_key);
    gemm.transpose_a = true;
    gemm.c_strides.batch = cut_.keys * shape_.head_size;
    gemm.adds = !block.is_first;
    at_.emit(gemm);
  }

  static constexpr int64_t exponential_work = 4;

  Lowering& at_;
  const AttentionCommand& command_;
  const AttentionShape& shape_;
  bool has_position_;
  AttentionCut cut_;
  int64_t heads_per_group_;
  GemmCommand granted_;  // All products share its workspace.

  T* k_ = nullptr;  // [group, key, feature]
  T* v_ = nullptr;
  float* dk_ = nullptr;
  float* dv_ = nullptr;
  T* q_ = nullptr;  // [group, row, feature]
  T* dy_ = nullptr;
  float* result_ = nullptr;
  float* products_ = nullptr;  // [group, row, key]
  T* weights_ = nullptr;
  float* dweights_ = nullptr;
  T* dscores_ = nullptr;
};

}  // namespace

void emit_composed_attention(Lowering& at, const AttentionCommand& command, bool has_position) {
  with_storage(command.shape.type,
               [&]<class T>(T) { ComposedAttention<T>(at, command, has_position).emit(); });
}

}  // namespace convoy::ops
