// Fused attention, which keeps its scores in the cache (Dao, Fu, Ermon, Rudra and Ré, 2022).
//
// A thread stages a span of one head's queries, as a few blocks, and passes the keys over them a
// tile at a time. Scores lie as [key, query], so k and v are only ever the broadcast factor of a
// product and need no transposing, and the softmax works lane by lane. One piece owns each sum, and
// takes its terms in a fixed order.
#include "attention_operands.h"
#include "convoy/engine/cpu_kernel.h"

namespace convoy::cpu {
namespace {

// A patch and its two factors about fill a first-level cache, and a span's blocks a second-level
// one.
constexpr int64_t tile_keys = 64;
constexpr int64_t span_blocks = 4;
/// Along causality's diagonal, so many keys are taken at a time, without the queries before them.
constexpr int64_t stair_keys = 32;

/// The `index`th of the fewest runs that cover `count`, each of at most `most`. They start at
/// multiples of product_lanes. A short last run would keep the multipliers idle, so they are about
/// equal, unless they have to line up with causality's diagonal.
Range run_of(int64_t index, int64_t most, int64_t count, bool is_causal) {
  if (is_causal) return block_of(index, most, count);
  const int64_t runs = ceil_div(count, most);
  const int64_t vectors = ceil_div(count, product_lanes);
  return {ceil_div(index * vectors, runs) * product_lanes,
          std::min(ceil_div((index + 1) * vectors, runs) * product_lanes, count)};
}

/// Some keys of the staged tile by some queries of a staged block.
struct Patch {
  ScorePatch scores;
  int64_t block;    ///< In its span.
  int64_t lane;     ///< Its first query, in the block.
  int64_t queries;  ///< Without those that fill the last vector.
  int64_t key;      ///< Its first key, in the tile.
};

/// What both passes do for one span of one head: staging, and the masked scores.
class QuerySpan {
 public:
  QuerySpan(const AttentionOperands& operands, StagingCursor& staging)
      : with_(operands),
        shape_(operands.command.shape),
        most_blocks_(std::min(span_blocks, count_blocks(shape_))),
        k_(staging.take(tile_keys * with_.feature_row)),
        v_(staging.take(tile_keys * with_.feature_row)),
        scores_(staging.take(tile_keys * block_queries)),
        factors_(staging.take(tile_keys * block_queries)),
        turned_(staging.take(block_queries * with_.feature_row)),
        q_columns_(take_columns(staging)) {}

  static int64_t count_blocks(const AttentionShape& shape) {
    return ceil_div(shape.queries, block_queries);
  }
  static int64_t count_spans(const AttentionShape& shape) {
    return ceil_div(count_blocks(shape), span_blocks);
  }

 protected:
  /// Room for a matrix [feature, query] for each block.
  float* take_columns(StagingCursor& staging) const {
    return staging.take(most_blocks_ * with_.head_size * block_queries);
  }
  float* columns(float* matrices, int64_t block) const {
    return matrices + block * with_.head_size * block_queries;
  }

  Range queries_of(int64_t block) const {
    return run_of(blocks_.begin + block, block_queries, shape_.queries, shape_.is_causal);
  }
  int64_t lanes_of(int64_t block) const {
    return round_up(queries_of(block).size(), product_lanes);
  }

  void begin(Head head, int64_t span) {
    head_ = head;
    blocks_ = block_of(span, span_blocks, count_blocks(shape_));
    std::array<float, block_queries> scales{};
    scales.fill(with_.score_scale);
    for (int64_t block = 0; block < blocks_.size(); ++block) {
      float* q = columns(q_columns_, block);
      with_.copies().transpose(rows_of(with_.command.q, block), q, block_queries);
      with_.loops().scale_queries(q, with_.head_size, lanes_of(block), scales.data());
    }
  }

  MatrixPart rows_of(const void* tensor, int64_t block) const {
    return with_.query_rows(tensor, head_, queries_of(block));
  }

  /// Calls visit(patch) with the scores of all keys that the span sees, in the order of the keys.
  template <class Visit>
  void for_each_patch(const Visit& visit) {
    const int64_t end = with_.visibility.end(queries_of(blocks_.size() - 1).end - 1);
    for (int64_t tile = 0; tile < ceil_div(end, tile_keys); ++tile) {
      tile_ = run_of(tile, tile_keys, end, shape_.is_causal);
      if (!stage_tile()) continue;
      for (int64_t block = 0; block < blocks_.size(); ++block) {
        const Range queries = queries_of(block);
        const int64_t last = std::min(tile_.end, with_.visibility.end(queries.end - 1));
        const bool is_whole = with_.visibility.end(queries.begin) >= last;
        const int64_t step = is_whole ? tile_keys : stair_keys;
        for (int64_t key = tile_.begin; key < last; key += step) {
          visit(score(block, {key, std::min(key + step, last)}));
        }
      }
    }
  }

  /// result[key, query] = by_key[key, feature] by_query[feature, query].
  void multiply_pairs(const Patch& patch, const float* by_key, float* by_query,
                      float* result) const {
    with_.multiply({patch.scores.keys, patch.scores.queries, with_.head_size,
                    by_key + patch.key * with_.feature_row, with_.feature_row, 1,
                    columns(by_query, patch.block) + patch.lane, block_queries, result,
                    block_queries, false});
  }

  /// sums[feature, query] += by_key[key, feature]^T weights[key, query].
  void sum_over_keys(const Patch& patch, const float* by_key, const float* weights,
                     float* sums) const {
    with_.multiply({with_.head_size, patch.scores.queries, patch.scores.keys,
                    by_key + patch.key * with_.feature_row, 1, with_.feature_row, weights,
                    block_queries, columns(sums, patch.block) + patch.lane, block_queries, true});
  }

  /// Writes a block's [feature, query] to its rows of a tensor.
  void write_block(float* matrices, int64_t block, void* tensor) const {
    const MatrixPart to = rows_of(tensor, block);
    const MatrixPart from{columns(matrices, block), block_queries, with_.head_size, to.rows};
    const auto transpose = with_.toolkit.products->fp32.transpose;
    if (with_.has_whole_vectors()) {
      return transpose(from, static_cast<float*>(const_cast<void*>(to.first)), to.row);
    }
    transpose(from, turned_, with_.feature_row);
    with_.copies().round(turned_, with_.feature_row, to);
  }

  const AttentionOperands& with_;
  const AttentionShape& shape_;
  int64_t most_blocks_;
  float* k_;  // [key, feature], of the tile
  float* v_;
  Head head_{};
  Range blocks_{};
  Range tile_{};

 private:
  /// Returns false for a tile of nothing but padding.
  bool stage_tile() {
    int64_t padded = 0;
    with_.for_each_padded(head_.sample, tile_, [&](int64_t /*key*/) { ++padded; });
    if (padded == tile_.size()) return false;
    const Head shared{head_.sample, head_.index / with_.heads_per_group};
    with_.copy_keys(with_.command.k, shared, tile_, k_);
    with_.copy_keys(with_.command.v, shared, tile_, v_);
    return true;
  }

  Patch score(int64_t block, Range keys) const {
    const AttentionCommand& command = with_.command;
    const Range queries = queries_of(block);
    // The block's first query that sees the first key. It is negative if earlier blocks' do.
    const int64_t position = command.first_position != nullptr ? *command.first_position : 0;
    const int64_t diagonal = shape_.is_causal ? keys.begin - position - queries.begin : -tile_keys;
    const int64_t lane = std::max<int64_t>(diagonal, 0) / product_lanes * product_lanes;
    Patch patch{{scores_, keys.size(), lanes_of(block) - lane, nullptr},
                block,
                lane,
                queries.size() - lane,
                keys.begin - tile_.begin};

    multiply_pairs(patch, k_, q_columns_, scores_);
    if (diagonal + keys.size() > 1) with_.loops().hide_later_keys(patch.scores, diagonal - lane);
    with_.for_each_padded(head_.sample, keys, [&](int64_t key) {
      std::fill_n(scores_ + key * block_queries, patch.scores.queries, -INFINITY);
    });
    if (command.dropout > 0) {
      const auto narrow = [](int64_t index) { return static_cast<uint32_t>(index); };
      with_.loops().draw(kernels::AttentionDropout::of(command.dropout, command.dropout_key),
                         {*command.slot, narrow(head_.sample), narrow(head_.index),
                          narrow(queries.begin + lane), narrow(keys.begin)},
                         patch.scores, factors_);
      patch.scores.dropout = factors_;
    }
    return patch;
  }

  float* scores_;
  float* factors_;
  float* turned_;
  float* q_columns_;  // times the scale of the scores
};

/// A piece is one span of one head.
class ForwardAttention : QuerySpan {
 public:
  ForwardAttention(const AttentionOperands& operands, StagingCursor& staging)
      : QuerySpan(operands, staging),
        y_(take_columns(staging)),
        largest_(staging.take(most_blocks_ * block_queries)),
        totals_(staging.take(most_blocks_ * block_queries)),
        per_query_(staging.take(block_queries)) {}

  static int64_t count_pieces(const AttentionShape& shape) {
    return shape.batch * shape.heads * count_spans(shape);
  }

  void run(int64_t piece) {
    // A head's last spans see the most keys, and start first.
    const int64_t spans = count_spans(shape_);
    const int64_t head = piece / spans;
    begin({head / shape_.heads, head % shape_.heads}, spans - 1 - piece % spans);
    std::fill(y_, columns(y_, blocks_.size()), 0.0F);
    std::fill_n(largest_, blocks_.size() * block_queries, no_score);
    std::fill_n(totals_, blocks_.size() * block_queries, 0.0F);
    for_each_patch([&](const Patch& patch) { add(patch); });
    for (int64_t block = 0; block < blocks_.size(); ++block) finish(block);
  }

 private:
  void add(const Patch& patch) const {
    const int64_t query = patch.block * block_queries + patch.lane;
    with_.loops().advance_softmax(patch.scores, {largest_ + query, totals_ + query, per_query_});
    if (tile_.begin + patch.key > 0) {
      with_.loops().scale_queries(columns(y_, patch.block) + patch.lane, with_.head_size,
                                  patch.scores.queries, per_query_);
    }
    sum_over_keys(patch, v_, patch.scores.scores, y_);
  }

  void finish(int64_t block) const {
    using Four = Floats<4>::Vector;
    float* largest = largest_ + block * block_queries;
    const int64_t lanes = lanes_of(block);
    for (int64_t i = 0; i < lanes; i += kernels::width<Four>) {
      const auto total = kernels::load<Four>(totals_ + block * block_queries + i);
      kernels::store(per_query_ + i, kernels::select(total == 0.0F, Four{}, 1.0F / total));
      kernels::store(largest + i, log_sum_of(kernels::load<Four>(largest + i), total));
    }
    const Range queries = queries_of(block);
    std::copy_n(largest, queries.size(),
                with_.command.log_sums + with_.first_sum(head_) + queries.begin);
    with_.loops().scale_queries(columns(y_, block), with_.head_size, lanes, per_query_);
    write_block(y_, block, with_.command.y);
  }

  float* y_;
  float* largest_;
  float* totals_;
  float* per_query_;
};

/// A piece is one head of k and v, with all heads of q that read it.
class BackwardAttention : QuerySpan {
 public:
  BackwardAttention(const AttentionOperands& operands, StagingCursor& staging)
      : QuerySpan(operands, staging),
        dy_columns_(take_columns(staging)),
        dq_(take_columns(staging)),
        q_rows_(staging.take(most_blocks_ * block_queries * with_.feature_row)),
        dy_rows_(staging.take(most_blocks_ * block_queries * with_.feature_row)),
        log_sums_(staging.take(most_blocks_ * block_queries)),
        deltas_(staging.take(most_blocks_ * block_queries)),
        gradients_(staging.take(tile_keys * block_queries)),
        dk_(staging.take(shape_.keys * with_.padded_size)),
        dv_(staging.take(shape_.keys * with_.padded_size)) {}

  static int64_t count_pieces(const AttentionShape& shape) { return shape.batch * shape.kv_heads; }

  void run(int64_t piece) {
    const AttentionCommand& command = with_.command;
    const Head shared{piece / shape_.kv_heads, piece % shape_.kv_heads};
    for (float* sums : {dk_, dv_}) std::fill_n(sums, shape_.keys * with_.padded_size, 0.0F);
    for (int64_t i = 0; i < with_.heads_per_group; ++i) {
      for (int64_t span = 0; span < count_spans(shape_); ++span) {
        begin({shared.sample, shared.index * with_.heads_per_group + i}, span);
        run_span();
      }
    }
    const Range keys{0, shape_.keys};
    with_.copies().round(dk_, with_.padded_size, with_.key_rows(command.dk, shared, keys));
    with_.copies().round(dv_, with_.padded_size, with_.key_rows(command.dv, shared, keys));
  }

 private:
  void run_span() {
    std::fill(dq_, columns(dq_, blocks_.size()), 0.0F);
    for (int64_t block = 0; block < blocks_.size(); ++block) stage_block(block);
    for_each_patch([&](const Patch& patch) { add(patch); });
    for (int64_t block = 0; block < blocks_.size(); ++block) {
      write_block(dq_, block, with_.command.dq);
    }
  }

  void stage_block(int64_t block) const {
    const AttentionCommand& command = with_.command;
    const int64_t first = block * block_queries;
    const int64_t row = with_.feature_row;
    with_.copies().copy(rows_of(command.q, block), q_rows_ + first * row, row);
    with_.copies().copy(rows_of(command.dy, block), dy_rows_ + first * row, row);
    with_.copies().transpose(rows_of(command.dy, block), columns(dy_columns_, block),
                             block_queries);

    const Range queries = queries_of(block);
    const int64_t sum = with_.first_sum(head_) + queries.begin;
    for (int64_t i = 0; i < lanes_of(block); ++i) {
      const bool exists = i < queries.size();
      log_sums_[first + i] = exists ? command.log_sums[sum + i] * std::numbers::log2e_v<float> : 0;
      deltas_[first + i] = exists ? command.deltas[sum + i] : 0;
    }
  }

  void add(const Patch& patch) const {
    const int64_t query = patch.block * block_queries + patch.lane;
    multiply_pairs(patch, v_, dy_columns_, gradients_);
    with_.loops().differentiate_softmax(
        patch.scores, {log_sums_ + query, deltas_ + query, gradients_, with_.command.scale});
    sum_over_queries(patch, patch.scores.scores, dy_rows_, dv_);
    sum_over_queries(patch, gradients_, q_rows_, dk_);
    sum_over_keys(patch, k_, gradients_, dq_);
  }

  /// sums[key, feature] += weights[key, query] by_query[query, feature].
  void sum_over_queries(const Patch& patch, const float* weights, const float* by_query,
                        float* sums) const {
    const int64_t query = patch.block * block_queries + patch.lane;
    with_.multiply({patch.scores.keys, with_.padded_size, patch.queries, weights, block_queries, 1,
                    by_query + query * with_.feature_row, with_.feature_row,
                    sums + (tile_.begin + patch.key) * with_.padded_size, with_.padded_size, true});
  }

  float* dy_columns_;
  float* dq_;
  float* q_rows_;
  float* dy_rows_;
  float* log_sums_;
  float* deltas_;
  float* gradients_;
  float* dk_;  // [key, feature], of all keys
  float* dv_;
};

}  // namespace

bool takes_fused_form(const Command& command, const Toolkit& toolkit) {
  return std::holds_alternative<AttentionCommand>(command) && toolkit.products != nullptr;
}

void add_stages(const AttentionCommand& command, Toolkit& toolkit, Stages& stages) {
  if (!takes_fused_form(command, toolkit)) return;
  if (has_few_queries(command)) return add_few_query_stages(command, toolkit, stages);
  stages.push_back(command.pass == AttentionPass::forward
                       ? attention_stage<ForwardAttention>(command, toolkit)
                       : attention_stage<BackwardAttention>(command, toolkit));
}

}  // namespace convoy::cpu
