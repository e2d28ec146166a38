// Attention's forward pass for a few queries, as when a model samples from a cache. It is bound by
// memory, so it reads each key in use once for all heads that share it, and no other key.
#include "attention_operands.h"

namespace convoy::cpu {
namespace {

/// A piece is one head of k and v. Its rows are [query, head of q], and its scores [row, key].
class FewQueries {
 public:
  FewQueries(const AttentionOperands& operands, StagingCursor& staging)
      : with_(operands),
        shape_(operands.command.shape),
        rows_(shape_.queries * with_.heads_per_group),
        score_row_(round_up(shape_.keys, product_lanes) | product_lanes),
        q_(staging.take(rows_ * with_.padded_size)),
        y_(staging.take(rows_ * with_.padded_size)),
        tile_(staging.take(keys_per_tile * with_.feature_row)),
        totals_(staging.take(rows_)),
        scores_(staging.take(rows_ * score_row_)) {}

  static int64_t count_pieces(const AttentionShape& shape) { return shape.batch * shape.kv_heads; }

  void run(int64_t piece) {
    shared_ = {piece / shape_.kv_heads, piece % shape_.kv_heads};
    end_ = with_.visibility.end(shape_.queries - 1);
    for (int64_t row = 0; row < rows_; ++row) {
      float* q = q_ + row * with_.padded_size;
      with_.copies().copy(row_of(with_.command.q, row), q, 0);
      scale(q, with_.score_scale);
    }
    for_each_tile(with_.command.k, [&](Range keys) { score(keys); });
    for (int64_t row = 0; row < rows_; ++row) exponentiate(row);
    std::fill_n(y_, rows_ * with_.padded_size, 0.0F);
    for_each_tile(with_.command.v, [&](Range keys) { add_values(keys); });
    for (int64_t row = 0; row < rows_; ++row) {
      float* y = y_ + row * with_.padded_size;
      scale(y, totals_[row] == 0 ? 0 : 1 / totals_[row]);
      with_.copies().round(y, 0, row_of(with_.command.y, row));
    }
  }

 private:
  static constexpr int64_t keys_per_tile = 32;

  /// Calls work(keys) for the keys in use, and meanwhile fetches the next ones' rows of `tensor`.
  template <class Work>
  void for_each_tile(const void* tensor, const Work& work) const {
    for (int64_t tile = 0; tile * keys_per_tile < end_; ++tile) {
      const Range next = block_of(tile + 1, keys_per_tile, end_);
      if (next.begin < end_) with_.prefetch(with_.key_rows(tensor, shared_, next));
      work(block_of(tile, keys_per_tile, end_));
    }
  }

  int64_t query_of(int64_t row) const { return row / with_.heads_per_group; }
  Head head_of(int64_t row) const {
    return {shared_.sample, shared_.index * with_.heads_per_group + row % with_.heads_per_group};
  }
  MatrixPart row_of(const void* tensor, int64_t row) const {
    return with_.query_rows(tensor, head_of(row), {query_of(row), query_of(row) + 1});
  }

  void scale(float* features, float factor) const {
    for (int64_t i = 0; i < with_.head_size; ++i) features[i] *= factor;
  }

  void score(Range keys) const {
    with_.copies().transpose(with_.key_rows(with_.command.k, shared_, keys), tile_, keys_per_tile);
    with_.multiply({rows_, round_up(keys.size(), product_lanes), with_.head_size, q_,
                    with_.padded_size, 1, tile_, keys_per_tile, scores_ + keys.begin, score_row_,
                    false});
  }

  void exponentiate(int64_t row) const {
    float* scores = scores_ + row * score_row_;
    const int64_t count = round_up(end_, product_lanes);
    std::fill(scores + with_.visibility.end(query_of(row)), scores + count, -INFINITY);
    with_.for_each_padded(shared_.sample, {0, end_}, [&](int64_t key) { scores[key] = -INFINITY; });
    float largest = 0;
    totals_[row] = with_.loops().exponentiate_row(scores, count, &largest);
    with_.command.log_sums[with_.first_sum(head_of(row)) + query_of(row)] =
        log_sum_of(largest, totals_[row]);
  }

  void add_values(Range keys) const {
    MatrixPart v = with_.key_rows(with_.command.v, shared_, keys);
    if (!with_.has_whole_vectors() || with_.command.key_tokens != nullptr) {
      with_.copy_keys(with_.command.v, shared_, keys, tile_);
      v = {tile_, with_.feature_row};
    }
    with_.multiply({rows_, with_.padded_size, keys.size(), scores_ + keys.begin, score_row_, 1,
                    static_cast<const float*>(v.first), v.row, y_, with_.padded_size, true});
  }

  const AttentionOperands& with_;
  const AttentionShape& shape_;
  int64_t rows_;
  int64_t score_row_;
  float* q_;
  float* y_;
  float* tile_;  // k as [feature, key], or v as [key, feature]
  float* totals_;
  float* scores_;
  Head shared_{};
  int64_t end_ = 0;
};

}  // namespace

bool has_few_queries(const AttentionCommand& command) {
  constexpr int64_t most_queries = 8;
  return command.pass == AttentionPass::forward && command.shape.queries <= most_queries &&
         command.dropout == 0;
}

void add_few_query_stages(const AttentionCommand& command, Toolkit& toolkit, Stages& stages) {
  stages.push_back(attention_stage<FewQueries>(command, toolkit));
}

}  // namespace convoy::cpu
