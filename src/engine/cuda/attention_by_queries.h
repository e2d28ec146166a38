// The two kernels of attention whose blocks own queries: the forward pass, and the gradient of q.
#pragma once

#include "attention_tiles.h"

namespace convoy::cuda {

/// A block's queries, and their walk through the keys that they see.
template <class T, int Width>
class QueryBlock {
 public:
  using Tiles = AttentionTiles<T, Width>;

  CONVOY_BLOCK QueryBlock(ThreadBlock& block, const AttentionOperands& at)
      : block_(block),
        at_(at),
        own_(OwnRows::of(block.index(), at.heads, at.queries, /*last_first=*/true)),
        common_end_(end_of(own_.first)),
        end_(end_of(kernels::smaller(own_.first + attention_block_rows, at.queries) - 1)) {
    for (const int thread : held_threads()) {
      for (int line = 0; line < 2; ++line) ends_[line][thread] = end_of(own_.row(thread, line));
    }
  }

 protected:
  template <class Element, class Void>
  CONVOY_BLOCK HeadRows<Element> rows_of(Void* tensor) const {
    return query_rows<Element>(at_, tensor, own_.sample, own_.head);
  }

  /// Calls work(first key, k, v) with the shared addresses of each pair of tiles.
  template <class Work>
  CONVOY_BLOCK void walk(const Work& work) {
    const int kv_head = own_.head / (at_.heads / at_.kv_heads);
    auto k = key_rows<const T>(at_, at_.k, own_.sample, kv_head);
    auto v = key_rows<const T>(at_, at_.v, own_.sample, kv_head);
    k.count = v.count = end_;  // Further on, a cache may hold NaNs.
    const int32_t* tokens = at_.visibility.key_tokens;
    if (tokens != nullptr) tokens += int64_t{own_.sample} * at_.keys;
    Tiles::pipeline(
        block_, (end_ + Tiles::tile_rows - 1) / Tiles::tile_rows,
        [&](int step, int stage) {
          Tiles::fetch_tile(block_, k, step * Tiles::tile_rows, stage, tokens);
          Tiles::fetch_tile(block_, v, step * Tiles::tile_rows, stage + Tiles::tile_bytes, tokens);
        },
        [&](int step, int stage) {
          work(step * Tiles::tile_rows, stage, stage + Tiles::tile_bytes);
        });
  }

  /// Sets the scores of hidden keys to minus infinity, in two squares.
  CONVOY_BLOCK void hide(int first_key, PerThread<Square>* scores) const {
    uint32_t padding = 0;
    if (at_.visibility.key_tokens != nullptr) {
      padding = ThreadBlock::vote([&](int i) {
        return first_key + i < end_ && at_.visibility.is_padding(own_.sample, first_key + i);
      });
    }
    if (padding == 0 && first_key + 2 * Square::side <= common_end_) return;
    for_each_element<2>([&](int thread, int square, int element) {
      const int column = square * Square::side + Square::column_of(thread, element);
      const bool is_late = first_key + column >= ends_[Square::line_of(element)][thread];
      if (is_late || (padding >> column & 1) != 0)
        scores[square][thread].value[element] = -INFINITY;
    });
  }

  /// Calls drop(thread, square, kept elements), if there is dropout.
  template <int Count, class Drop>
  CONVOY_BLOCK void apply_dropout(int first_key, const Drop& drop) const {
    if (at_.dropout.threshold == 0) return;
    for (const int thread : held_threads()) {
      CONVOY_BLOCK_UNROLLED
      for (int square = 0; square < Count; ++square) {
        const int key = first_key + square * Square::side + Square::column_of(thread, 0);
        drop(thread, square,
             KeptElements::by_queries(at_, own_.sample, own_.head, own_.row(thread, 0), key));
      }
    }
  }

  CONVOY_BLOCK int end_of(int query) const { return static_cast<int>(at_.visibility.end(query)); }

  ThreadBlock& block_;
  const AttentionOperands& at_;
  OwnRows own_;
  int common_end_;  ///< Before this key, only padding is hidden from any of the queries.
  int end_;         ///< None of them sees a key from this one on.
  PerLine<int> ends_{};
};

/// Combines the values of the four threads that share a row, to the same bits in each.
template <class Combine>
CONVOY_BLOCK void combine_along_row(PerThread<float>& values, const Combine& combine) {
  CONVOY_BLOCK_UNROLLED
  for (int lane_bits = 1; lane_bits <= 2; ++lane_bits) {
    const PerThread<float> others = ThreadBlock::exchange(values, lane_bits);
    for (const int thread : held_threads())
      values[thread] = combine(values[thread], others[thread]);
  }
}

/// The softmax is online: a row's sums are relative to its largest exponent so far, and shrink when
/// a larger one comes.
template <class T, int Width>
class AttentionForward : public QueryBlock<T, Width> {
 public:
  using Tiles = AttentionTiles<T, Width>;
  using QueryBlock<T, Width>::QueryBlock;

  CONVOY_BLOCK void run() {
    Tiles::load_strip(this->template rows_of<const T>(this->at_.q), this->own_, q_);
    for (const int thread : held_threads()) peaks_[0][thread] = peaks_[1][thread] = -INFINITY;
    this->walk([&](int first_key, int k, int v) { add_tile(first_key, k, v); });
    finish();
  }

 private:
  static constexpr int count = Tiles::tile_rows / Square::side;

  CONVOY_BLOCK void add_tile(int first_key, int k, int v) {
    Squares<count> scores{};
    Tiles::add_dot_products(this->block_, q_, k, scores);
    CONVOY_BLOCK_UNROLLED
    for (int i = 0; i < count; i += 2) this->hide(first_key + i * Square::side, scores + i);
    raise_peaks(scores);
    for_each_element<count>([&](int thread, int square, int element) {
      const int line = Square::line_of(element);
      float& score = scores[square][thread].value[element];
      score = ThreadBlock::exp2(
          kernels::multiply_add(score, exponent_scale(), -finite(peaks_[line][thread])));
      totals_[line][thread] += score;
    });
    Fragments<count> weights;
    Tiles::round(scores, weights);
    this->template apply_dropout<count>(first_key,
                                        [&](int thread, int square, const KeptElements& kept) {
                                          kept.drop(weights[square][thread]);
                                        });
    Tiles::add_weighted_rows(this->block_, weights, v, sums_);
  }

  CONVOY_BLOCK void raise_peaks(const Squares<count>& scores) {
    PerLine<float> largest;
    for (const int thread : held_threads()) largest[0][thread] = largest[1][thread] = -INFINITY;
    for_each_element<count>([&](int thread, int square, int element) {
      float& so_far = largest[Square::line_of(element)][thread];
      so_far = fmaxf(so_far, scores[square][thread].value[element]);
    });
    PerLine<float> shrinkage;
    CONVOY_BLOCK_UNROLLED
    for (int line = 0; line < 2; ++line) {
      combine_along_row(largest[line], [](float a, float b) { return fmaxf(a, b); });
      for (const int thread : held_threads()) {
        const float before = peaks_[line][thread];
        peaks_[line][thread] = fmaxf(before, largest[line][thread] * exponent_scale());
        shrinkage[line][thread] = ThreadBlock::exp2(before - finite(peaks_[line][thread]));
        totals_[line][thread] *= shrinkage[line][thread];
      }
    }
    for_each_element<Tiles::across>([&](int thread, int square, int element) {
      sums_[square][thread].value[element] *= shrinkage[Square::line_of(element)][thread];
    });
  }

  CONVOY_BLOCK void finish() {
    const AttentionOperands& at = this->at_;
    const OwnRows& own = this->own_;
    PerLine<float> factors;
    CONVOY_BLOCK_UNROLLED
    for (int line = 0; line < 2; ++line) {
      combine_along_row(totals_[line], [](float a, float b) { return a + b; });
      for (const int thread : held_threads()) {
        const float total = totals_[line][thread];
        factors[line][thread] = total == 0 ? 0 : at.dropout.scale / total;
        const int query = own.row(thread, line);
        if (Square::column_of(thread, 0) != 0 || query >= at.queries) continue;
        at.log_sums[first_statistic(at, own.sample, own.head) + query] =
            total == 0 ? 0 : peaks_[line][thread] * (1 / log2_of_e) + kernels::log(total);
      }
    }
    Tiles::store_strip(sums_, factors, own, this->template rows_of<T>(at.y));
  }

  CONVOY_BLOCK float exponent_scale() const { return this->at_.scale * log2_of_e; }

  /// Until a row has seen a key its peak is minus infinity, which cannot be subtracted from itself.
  CONVOY_BLOCK static float finite(float peak) { return peak == -INFINITY ? 0 : peak; }

  Fragments<Tiles::across> q_{};
  Squares<Tiles::across> sums_{};
  PerLine<float> peaks_{};
  PerLine<float> totals_{};  ///< Of a thread's own elements, until the end.
};

/// With p the probabilities, dq = scale * (p * (dropout(dy v^T) - deltas)) k.
template <class T, int Width>
class AttentionQueryGradient : public QueryBlock<T, Width> {
 public:
  using Tiles = AttentionTiles<T, Width>;
  using QueryBlock<T, Width>::QueryBlock;

  CONVOY_BLOCK void run() {
    const AttentionOperands& at = this->at_;
    Tiles::load_strip(this->template rows_of<const T>(at.q), this->own_, q_);
    Tiles::load_strip(this->template rows_of<const T>(at.dy), this->own_, dy_);
    load_statistics();
    this->walk([&](int first_key, int k, int v) {
      CONVOY_ROLLED
      for (int row = 0; row < Tiles::tile_rows; row += count * Square::side) {
        add_keys(first_key + row, k + row * Tiles::row_bytes, v + row * Tiles::row_bytes);
      }
    });
    PerLine<float> factors;
    for (const int thread : held_threads()) factors[0][thread] = factors[1][thread] = at.scale;
    Tiles::store_strip(sums_, factors, this->own_, this->template rows_of<T>(at.dq));
  }

 private:
  static constexpr int count = 2;

  CONVOY_BLOCK void load_statistics() {
    const AttentionOperands& at = this->at_;
    const int first = first_statistic(at, this->own_.sample, this->own_.head);
    for (const int thread : held_threads()) {
      CONVOY_BLOCK_UNROLLED
      for (int line = 0; line < 2; ++line) {
        const int query = this->own_.row(thread, line);
        if (query >= at.queries) continue;
        log2_sums_[line][thread] = at.log_sums[first + query] * log2_of_e;
        deltas_[line][thread] = at.deltas[first + query];
      }
    }
  }

  CONVOY_BLOCK void add_keys(int first_key, int k, int v) {
    const AttentionOperands& at = this->at_;
    Squares<count> scores{};
    Squares<count> gradients{};
    Tiles::add_dot_products(this->block_, q_, k, scores);
    Tiles::add_dot_products(this->block_, dy_, v, gradients);
    this->hide(first_key, scores);
    this->template apply_dropout<count>(
        first_key, [&](int thread, int square, const KeptElements& kept) {
          kept.drop_and_scale(gradients[square][thread], at.dropout.scale);
        });
    for_each_element<count>([&](int thread, int square, int element) {
      const int line = Square::line_of(element);
      const float probability = ThreadBlock::exp2(kernels::multiply_add(
          scores[square][thread].value[element], at.scale * log2_of_e, -log2_sums_[line][thread]));
      float& gradient = gradients[square][thread].value[element];
      gradient = probability * (gradient - deltas_[line][thread]);
    });
    Fragments<count> weights;
    Tiles::round(gradients, weights);
    Tiles::add_weighted_rows(this->block_, weights, k, sums_);
  }

  Fragments<Tiles::across> q_{};
  Fragments<Tiles::across> dy_{};
  Squares<Tiles::across> sums_{};
  PerLine<float> log2_sums_{};
  PerLine<float> deltas_{};
};

}  // namespace convoy::cuda
