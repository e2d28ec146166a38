// The parts that attention's three kernels share. A warp keeps its 16 of the block's rows in
// registers, as a strip of squares. The rows that the block walks through pass through shared
// memory in tiles.
#pragma once

#include "attention_launch.h"
#include "convoy/kernels/math.h"
#include "convoy/kernels/multiply_add.h"
#include "thread_block.h"

namespace convoy::cuda {

static_assert(attention_block_threads == block_threads &&
              attention_block_rows == block_threads / warp_lanes * Square::side);

/// Exponents are taken to the base 2, which a card has an instruction for.
constexpr float log2_of_e = 1.44269504F;

/// A value for each of the two rows that a thread has elements of.
template <class T>
using PerLine = PerThread<T>[2];

template <int Count>
using Squares = PerThread<Square>[Count];

template <int Count>
using Fragments = PerThread<Fragment>[Count];

/// One head of one sample, in a tensor [sample, row, head, feature].
template <class T>
struct HeadRows {
  T* start;
  int stride;
  int count;  ///< The rows from this one on count as zeros.
  int features;

  CONVOY_BLOCK T* row(int index) const { return start + int64_t{index} * stride; }
};

template <class T, class Void>
CONVOY_BLOCK HeadRows<T> query_rows(const AttentionOperands& at, Void* tensor, int sample,
                                    int head) {
  const int64_t first = (int64_t{sample} * at.queries * at.heads + head) * at.head_size;
  return {static_cast<T*>(tensor) + first, at.heads * at.head_size, at.queries, at.head_size};
}

template <class T, class Void>
CONVOY_BLOCK HeadRows<T> key_rows(const AttentionOperands& at, Void* tensor, int sample,
                                  int kv_head) {
  const int64_t first = (int64_t{sample} * at.keys * at.kv_heads + kv_head) * at.head_size;
  return {static_cast<T*>(tensor) + first, at.kv_heads * at.head_size, at.keys, at.head_size};
}

/// Where a head starts in log_sums and in deltas.
CONVOY_BLOCK int first_statistic(const AttentionOperands& at, int sample, int head) {
  return (sample * at.heads + head) * at.queries;
}

/// The rows that a block owns. Neighbouring blocks have one head, and find its tiles in the cache.
struct OwnRows {
  int sample;
  int head;
  int first;

  /// With a causal mask the last queries take longest, and so should start first.
  CONVOY_BLOCK static OwnRows of(int block, int heads, int rows, bool last_first) {
    const int parts = (rows + attention_block_rows - 1) / attention_block_rows;
    const int part = last_first ? parts - 1 - block % parts : block % parts;
    return {block / parts / heads, block / parts % heads, part * attention_block_rows};
  }

  CONVOY_BLOCK int row(int thread, int line) const { return first + Square::row_of(thread, line); }
};

/// Heads of up to `Width` features are padded to that with zeros.
template <kernels::Half T, int Width>
struct AttentionTiles {
  static constexpr int across = Width / Square::side;
  static constexpr int tile_rows = Width > 64 ? 32 : 64;
  /// An odd number of pieces of 16 bytes puts any eight neighbouring rows in different banks.
  static constexpr int row_bytes = 2 * Width + 16;
  static constexpr int tile_bytes = tile_rows * row_bytes;
  /// A stage has two tiles, and then two floats for each row.
  static constexpr int stage_bytes = 2 * tile_bytes + 2 * 4 * tile_rows;
  static constexpr int shared_bytes = 2 * stage_bytes;
  static_assert(shared_bytes <= 48 << 10, "every card gives a block this much");

  /// For each step in order, calls fetch(step, stage) and later work(step, stage), where `stage` is
  /// a shared address. One stage is filled while the other is worked on.
  template <class Fetch, class Work>
  CONVOY_BLOCK static void pipeline(ThreadBlock& block, int steps, const Fetch& fetch,
                                    const Work& work) {
    if (steps > 0) fetch(0, 0);
    CONVOY_ROLLED
    for (int step = 0; step < steps; ++step) {
      const int stage = step % 2 * stage_bytes;
      block.wait_for_copies();
      block.barrier();
      if (step + 1 < steps) fetch(step + 1, stage_bytes - stage);
      work(step, stage);
    }
  }

  /// Starts to copy the rows from `first` on, of which there must be one.
  /// With `tokens`, a row whose token is negative also becomes zeros, whatever it holds.
  CONVOY_BLOCK static void fetch_tile(ThreadBlock& block, const HeadRows<const T>& rows, int first,
                                      int tile, const int32_t* tokens = nullptr) {
    constexpr int pieces = Width / 8;
    constexpr int rows_at_once = block_threads / pieces;
    const T* start = rows.row(first);
    for (const int thread : held_threads()) {
      const int feature = thread % pieces * 8;
      CONVOY_BLOCK_UNROLLED
      for (int turn = 0; turn < tile_rows / rows_at_once; ++turn) {
        const int row = thread / pieces + turn * rows_at_once;
        const bool is_present = first + row < rows.count && feature < rows.features &&
                                (tokens == nullptr || tokens[first + row] >= 0);
        block.start_copy<16>(tile + row * row_bytes + 2 * feature,
                             start + (is_present ? row * rows.stride + feature : 0), is_present);
      }
    }
  }

  /// The strip must start as zeros.
  CONVOY_BLOCK static void load_strip(const HeadRows<const T>& rows, const OwnRows& own,
                                      Fragments<across>& strip) {
    for_each_pair(rows, own, [&](int thread, int square, int word, const T* pair) {
      strip[square][thread].word[word] = ThreadBlock::load_word(pair);
    });
  }

  /// Stores each row times its factor. A factor of 0 gives zeros, whatever the sums are.
  CONVOY_BLOCK static void store_strip(const Squares<across>& sums, const PerLine<float>& factors,
                                       const OwnRows& own, const HeadRows<T>& rows) {
    for_each_pair(rows, own, [&](int thread, int square, int word, T* pair) {
      const float factor = factors[Square::line_of(2 * word)][thread];
      const uint32_t rounded = round_pair(sums[square][thread], word, factor);
      ThreadBlock::store_word(pair, factor == 0 ? 0 : rounded);
    });
  }

  /// Adds the products of the strip's rows with the 16 * Count rows at a shared address.
  template <int Count>
  CONVOY_BLOCK static void add_dot_products(ThreadBlock& block, const Fragments<across>& strip,
                                            int rows, Squares<Count>& sums) {
    CONVOY_BLOCK_UNROLLED
    for (int depth = 0; depth < across; ++depth) {
      CONVOY_BLOCK_UNROLLED
      for (int i = 0; i < Count; ++i) {
        const auto right = load_factor(block, square_at(rows, i, depth), /*sums_rows=*/false);
        ThreadBlock::multiply_add<T>(strip[depth], right, sums[i]);
      }
    }
  }

  /// Adds the weighted sums of the 16 * Count rows at a shared address.
  template <int Count>
  CONVOY_BLOCK static void add_weighted_rows(ThreadBlock& block, const Fragments<Count>& weights,
                                             int rows, Squares<across>& sums) {
    CONVOY_BLOCK_UNROLLED
    for (int depth = 0; depth < Count; ++depth) {
      CONVOY_BLOCK_UNROLLED
      for (int i = 0; i < across; ++i) {
        const auto right = load_factor(block, square_at(rows, depth, i), /*sums_rows=*/true);
        ThreadBlock::multiply_add<T>(weights[depth], right, sums[i]);
      }
    }
  }

  template <int Count>
  CONVOY_BLOCK static void round(const Squares<Count>& squares, Fragments<Count>& rounded) {
    for (const int thread : held_threads()) {
      CONVOY_BLOCK_UNROLLED
      for (int i = 0; i < Count * Fragment::words; ++i) {
        const int square = i / Fragment::words;
        const int word = i % Fragment::words;
        rounded[square][thread].word[word] = round_pair(squares[square][thread], word, 1);
      }
    }
  }

 private:
  CONVOY_BLOCK static uint32_t round_pair(const Square& square, int word, float factor) {
    const int first = 2 * word;
    return kernels::to_half_pair<T>(square.value[first] * factor, square.value[first + 1] * factor);
  }

  /// Calls visit(thread, square, word, address) for each word of a strip that lies in the tensor.
  template <class Element, class Visit>
  CONVOY_BLOCK static void for_each_pair(const HeadRows<Element>& rows, const OwnRows& own,
                                         const Visit& visit) {
    for (const int thread : held_threads()) {
      CONVOY_BLOCK_UNROLLED
      for (int line = 0; line < 2; ++line) {
        if (own.row(thread, line) >= rows.count) continue;
        Element* start = rows.row(own.row(thread, line)) + Square::column_of(thread, 0);
        CONVOY_BLOCK_UNROLLED
        for (int feature = 0; feature < Width; feature += 8) {
          const int word = feature % Square::side / 4 + line;
          if (feature < rows.features) visit(thread, feature / Square::side, word, start + feature);
        }
      }
    }
  }

  CONVOY_BLOCK static int square_at(int rows, int down, int right) {
    return rows + Square::side * (down * row_bytes + right * 2);
  }

  /// A right factor's words 0 and 1 follow each other along the axis that the product sums.
  CONVOY_BLOCK static PerThread<Fragment> load_factor(ThreadBlock& block, int square,
                                                      bool sums_rows) {
    PerThread<int> rows;
    for (const int thread : held_threads()) {
      const int word = thread % warp_lanes / 8;
      const int down = sums_rows ? word % 2 : word / 2;
      const int right = sums_rows ? word / 2 : word % 2;
      rows[thread] = square + (8 * down + thread % 8) * row_bytes + 16 * right;
    }
    return block.load_matrices(rows, sums_rows);
  }
};

/// Calls visit(thread, square, element) for all that is held of so many squares.
template <int Count, class Visit>
CONVOY_BLOCK void for_each_element(const Visit& visit) {
  for (const int thread : held_threads()) {
    CONVOY_BLOCK_UNROLLED
    for (int i = 0; i < Count * Square::elements; ++i) {
      visit(thread, i / Square::elements, i % Square::elements);
    }
  }
}

/// Which of a thread's elements of a square dropout keeps. Their halves have all bits set.
struct KeptElements {
  Fragment mask;

  /// For a square whose rows are queries. `query` and `key` are those of the thread's element 0.
  CONVOY_BLOCK static KeptElements by_queries(const AttentionOperands& at, int sample, int head,
                                              int query, int key) {
    const kernels::FourWords bits = at.dropout.draw(*at.slot, sample, head, query, key);
    KeptElements kept;
    CONVOY_BLOCK_UNROLLED
    for (int i = 0; i < Fragment::words; ++i) {
      const uint32_t word = bits.word[kernels::AttentionDropout::word_of(i % 2 * 8, i / 2 * 8)];
      kept.set(i, at.dropout.keeps(word, 0), at.dropout.keeps(word, 1));
    }
    return kept;
  }

  /// For a square whose rows are keys.
  CONVOY_BLOCK static KeptElements by_keys(const AttentionOperands& at, int sample, int head,
                                           int query, int key) {
    const kernels::FourWords even = at.dropout.draw(*at.slot, sample, head, query, key);
    const kernels::FourWords odd = at.dropout.draw(*at.slot, sample, head, query + 1, key);
    KeptElements kept;
    CONVOY_BLOCK_UNROLLED
    for (int i = 0; i < Fragment::words; ++i) {
      const uint32_t word = kernels::AttentionDropout::word_of(i / 2 * 8, i % 2 * 8);
      kept.set(i, at.dropout.keeps(even.word[word], key), at.dropout.keeps(odd.word[word], key));
    }
    return kept;
  }

  /// It leaves the scaling to the sums of these weights.
  CONVOY_BLOCK void drop(Fragment& weights) const {
    CONVOY_BLOCK_UNROLLED
    for (int i = 0; i < Fragment::words; ++i) weights.word[i] &= mask.word[i];
  }

  CONVOY_BLOCK void drop_and_scale(Square& square, float scale) const {
    CONVOY_BLOCK_UNROLLED
    for (int i = 0; i < Square::elements; ++i) {
      const bool is_kept = (mask.word[i / 2] >> (i % 2 * 16) & 1) != 0;
      square.value[i] = is_kept ? square.value[i] * scale : 0.0F;
    }
  }

 private:
  CONVOY_BLOCK void set(int word, bool keeps_low, bool keeps_high) {
    mask.word[word] = (keeps_low ? 0xffffU : 0) | (keeps_high ? 0xffff0000U : 0);
  }
};

}  // namespace convoy::cuda
