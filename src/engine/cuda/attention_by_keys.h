// The kernel of attention whose blocks own keys: the gradients of k and v.
#pragma once

#include "attention_tiles.h"

namespace convoy::cuda {

/// Its squares are transposed, with a row for each key. With p the probabilities,
/// dv = dropout(p) dy and dk = scale * (p * (dropout(v dy^T) - deltas)) q.
///
/// Two kinds of element need no mask. Beyond the last query, q, dy and the statistics are zeros,
/// which add nothing. A key that no query sees spoils only its own row of sums.
template <class T, int Width>
class AttentionKeyGradient {
 public:
  using Tiles = AttentionTiles<T, Width>;

  CONVOY_BLOCK AttentionKeyGradient(ThreadBlock& block, const AttentionOperands& at)
      : block_(block),
        at_(at),
        own_(OwnRows::of(block.index(), at.kv_heads, at.keys, /*last_first=*/false)) {}

  CONVOY_BLOCK void run() {
    Tiles::load_strip(key_rows<const T>(at_, at_.k, own_.sample, own_.head), own_, k_);
    Tiles::load_strip(key_rows<const T>(at_, at_.v, own_.sample, own_.head), own_, v_);
    const int group = at_.heads / at_.kv_heads;
    const int start = at_.visibility.is_causal ? kernels::smaller(own_.first, at_.queries) : 0;
    const int tiles = (at_.queries - start + Tiles::tile_rows - 1) / Tiles::tile_rows;
    const auto head_of = [&](int step) { return own_.head * group + step / tiles; };
    const auto first_query_of = [&](int step) { return start + step % tiles * Tiles::tile_rows; };
    Tiles::pipeline(
        block_, group * tiles,
        [&](int step, int stage) { fetch(head_of(step), first_query_of(step), stage); },
        [&](int step, int stage) {
          CONVOY_ROLLED
          for (int row = 0; row < Tiles::tile_rows; row += count * Square::side) {
            add_queries(head_of(step), first_query_of(step) + row, stage, row);
          }
        });
    store(dk_, at_.scale, at_.dk);
    store(dv_, at_.dropout.scale, at_.dv);
  }

 private:
  /// The widest heads leave registers for one square of scores.
  static constexpr int count = Width > 64 ? 1 : 2;

  // Where a stage has what. It starts with q.
  static constexpr int dy_offset = Tiles::tile_bytes;
  static constexpr int log_sums_offset = 2 * Tiles::tile_bytes;
  static constexpr int deltas_offset = log_sums_offset + 4 * Tiles::tile_rows;

  CONVOY_BLOCK void fetch(int head, int first_query, int stage) {
    Tiles::fetch_tile(block_, query_rows<const T>(at_, at_.q, own_.sample, head), first_query,
                      stage);
    Tiles::fetch_tile(block_, query_rows<const T>(at_, at_.dy, own_.sample, head), first_query,
                      stage + dy_offset);
    for (const int thread : held_threads()) {
      if (thread >= Tiles::tile_rows) continue;
      const bool is_present = first_query + thread < at_.queries;
      const int i =
          first_statistic(at_, own_.sample, head) + (is_present ? first_query + thread : 0);
      block_.start_copy<4>(stage + log_sums_offset + 4 * thread, at_.log_sums + i, is_present);
      block_.start_copy<4>(stage + deltas_offset + 4 * thread, at_.deltas + i, is_present);
    }
  }

  /// The queries start at `row` of the stage's tiles.
  CONVOY_BLOCK void add_queries(int head, int first_query, int stage, int row) {
    const int q = stage + row * Tiles::row_bytes;
    Squares<count> probabilities{};
    Squares<count> gradients{};
    Tiles::add_dot_products(block_, k_, q, probabilities);
    Tiles::add_dot_products(block_, v_, q + dy_offset, gradients);
    hide(first_query, probabilities);
    with_statistics(
        stage + log_sums_offset + 4 * row, [&](int thread, int square, int element, float log_sum) {
          float& score = probabilities[square][thread].value[element];
          score = ThreadBlock::exp2(
              kernels::multiply_add(score, at_.scale * log2_of_e, log_sum * -log2_of_e));
        });
    Fragments<count> weights;
    Tiles::round(probabilities, weights);
    if (at_.dropout.threshold != 0) drop(head, first_query, weights, gradients);
    with_statistics(stage + deltas_offset + 4 * row,
                    [&](int thread, int square, int element, float delta) {
                      float& gradient = gradients[square][thread].value[element];
                      gradient = probabilities[square][thread].value[element] * (gradient - delta);
                    });
    Tiles::add_weighted_rows(block_, weights, q + dy_offset, dv_);
    Tiles::round(gradients, weights);
    Tiles::add_weighted_rows(block_, weights, q, dk_);
  }

  /// Calls visit(thread, square, element, its query's float), for floats at a shared address.
  template <class Visit>
  CONVOY_BLOCK void with_statistics(int floats, const Visit& visit) {
    FloatPair pair{};
    for_each_element<count>([&](int thread, int square, int element) {
      const int column = square * Square::side + Square::column_of(thread, element);
      if (element % 4 == 0) pair = block_.load_pair(floats + 4 * column);
      visit(thread, square, element, pair.value[element % 2]);
    });
  }

  /// A backward pass has no first position, so a query's number is its position.
  CONVOY_BLOCK void hide(int first_query, Squares<count>& scores) const {
    if (!at_.visibility.is_causal || first_query >= own_.first + attention_block_rows) return;
    for_each_element<count>([&](int thread, int square, int element) {
      const int query = first_query + square * Square::side + Square::column_of(thread, element);
      if (own_.row(thread, Square::line_of(element)) > query) {
        scores[square][thread].value[element] = -INFINITY;
      }
    });
  }

  CONVOY_BLOCK void drop(int head, int first_query, Fragments<count>& weights,
                         Squares<count>& gradients) const {
    for (const int thread : held_threads()) {
      CONVOY_BLOCK_UNROLLED
      for (int square = 0; square < count; ++square) {
        const int query = first_query + square * Square::side + Square::column_of(thread, 0);
        const auto kept = KeptElements::by_keys(at_, own_.sample, head, query, own_.row(thread, 0));
        kept.drop(weights[square][thread]);
        kept.drop_and_scale(gradients[square][thread], at_.dropout.scale);
      }
    }
  }

  CONVOY_BLOCK void store(const Squares<Tiles::across>& sums, float factor, void* tensor) const {
    PerLine<float> factors;
    for (const int thread : held_threads()) {
      CONVOY_BLOCK_UNROLLED
      for (int line = 0; line < 2; ++line) {
        const int key = own_.row(thread, line);
        const bool is_seen = at_.visibility.sees(own_.sample, at_.queries - 1, key);
        factors[line][thread] = is_seen ? factor : 0;
      }
    }
    Tiles::store_strip(sums, factors, own_, key_rows<T>(at_, tensor, own_.sample, own_.head));
  }

  ThreadBlock& block_;
  const AttentionOperands& at_;
  OwnRows own_;
  Fragments<Tiles::across> k_{};
  Fragments<Tiles::across> v_{};
  Squares<Tiles::across> dk_{};
  Squares<Tiles::across> dv_{};
};

}  // namespace convoy::cuda
