// What a reducer is, and how a team works through one block of its tree (see reduce_tree.h).
//
// A reducer is a trivially copyable functor with
//   static constexpr const char* name;                        unique among kernels
//   static constexpr Direction direction;
//   using State = ...;                                        such as Sums<2>
//   template <class V> Partial<V, State> fold(const Run&) const;      one lane's items, in order
//   template <class V> void finish(result, const Partial<V, State>&) const;
// where `result` is outer * inner + column. Along rows, finish() is only called with floats. A
// State has a number of `terms`, and merge(a, b), which adds b's items to a. Each item is folded
// exactly once, so fold() may also write to its place. is_aligned() and `Stored` are as for other
// kernels.
//
// A reducer along rows may also have a member `channels`, the length of its rows, and
//   template <class V> void map(row, column) const;
// which then runs all along each row once its finish() is done. That saves a launch, and finds the
// row still in the cache.
#pragma once

#include "convoy/kernels/half.h"
#include "convoy/kernels/reduce_tree.h"

/// Before a fold's loop. A GPU thread then asks for four items before it waits for any.
#ifdef __CUDA_ARCH__
#define CONVOY_FOUR_AT_A_TIME _Pragma("unroll 4")
#else
#define CONVOY_FOUR_AT_A_TIME
#endif

namespace convoy::kernels {

template <class Kernel>
concept Reducer = requires {
  Kernel::direction;
};

template <class Kernel>
concept MapsRows = requires(const Kernel& kernel) {
  kernel.template map<float>(0, 0);
};

/// What is known of some of a result's items.
template <class V, class State>
struct Partial {
  V term[State::terms];

  CONVOY_KERNEL V& operator[](int k) { return term[k]; }
  CONVOY_KERNEL const V& operator[](int k) const { return term[k]; }

  /// In memory, each term has an array of its own, `plane` floats after the last one's.
  CONVOY_KERNEL static Partial read(const float* first, int64_t plane) {
    Partial partial;
    for (int k = 0; k < State::terms; ++k) partial[k] = load<V>(first + k * plane);
    return partial;
  }

  CONVOY_KERNEL void write(float* first, int64_t plane) const {
    for (int k = 0; k < State::terms; ++k) store(first + k * plane, term[k]);
  }
};

/// The items of one lane, or of width<V> lanes side by side. It has at least one.
struct Run {
  int64_t outer;
  int64_t row;      ///< Of its first item, in x[outer * length, inner] or else x[outer, length].
  int64_t column;   ///< Likewise.
  int64_t element;  ///< Likewise, as a flat index.
  int64_t stride;   ///< In elements, from one item to the next.
  int32_t count;

  CONVOY_KERNEL int64_t operator[](int32_t item) const { return element + item * stride; }
  /// Along rows, each item has a column of its own.
  CONVOY_KERNEL int64_t column_of(int32_t item) const { return column + item * stride; }
};

/// Folds items that are partial results themselves.
template <class V, class State>
CONVOY_KERNEL Partial<V, State> merge_stored(const float* partials, int64_t plane, const Run& run) {
  auto total = Partial<V, State>::read(partials + run.element, plane);
  CONVOY_ROLLED
  for (int32_t i = 1; i < run.count; ++i) {
    State::merge(total, Partial<V, State>::read(partials + run[i], plane));
  }
  return total;
}

CONVOY_KERNEL int64_t at_most(int64_t value, int64_t limit) {
  return value < limit ? value : limit;
}

/// How many blocks a tree has, if each takes one part of up to `results` adjacent results. That
/// number is the engine's to choose, and changes no bit.
CONVOY_KERNEL int64_t count_blocks(const ReduceTree& tree, Direction direction, int32_t results) {
  if (direction == Direction::along_rows) return (tree.outer + results - 1) / results * tree.parts;
  return tree.outer * tree.parts * ((tree.inner + results - 1) / results);
}

/// One block of a pass. A Team is a CPU thread with its vectors, or a GPU's block of threads:
///   static constexpr int cells;      a bound on lanes * results
///   static constexpr bool takes_parts;   whether it can run a pass that merges parts
///   fold(rows, columns, body) and each(rows, columns, body)
/// Both call body.operator()<V>(row, column) all over a small grid, and return when the whole team
/// is done. A team may also have a faster way through the merges of rows that use all their lanes:
///   merge_rows<State>(cells, rows, lanes), which leaves the result of row r in cell r.
template <class Team, class Kernel>
struct ReduceBlock {
  using State = typename Kernel::State;

  const Kernel& kernel;
  const ReducePass& pass;
  int32_t results;
  float* cells;  ///< The team's own State::terms * Team::cells floats.

  /// Blocks and the items of a part count in 32 bits, in which a GPU divides much faster.
  CONVOY_KERNEL void run(uint32_t block) const {
    if constexpr (Kernel::direction == Direction::down_columns) {
      down_columns(block);
    } else {
      along_rows(block);
    }
  }

  /// The cells are [lane, result].
  CONVOY_KERNEL void down_columns(uint32_t block) const {
    const ReduceTree& tree = pass.tree;
    const uint32_t tiles = static_cast<uint32_t>(tree.inner + results - 1) / results;
    const uint32_t first_column = block % tiles * results;
    const int64_t part = block / tiles % tree.parts;
    const int64_t outer = block / tiles / tree.parts;
    const auto columns = static_cast<int32_t>(at_most(results, tree.inner - first_column));
    const int64_t first_row = outer * tree.length + part * tree.part_length;
    const int32_t rows = items_of(part);
    const int32_t each = tree.part_length / tree.lanes;
    int32_t lanes = (rows - 1) / each + 1;

    Team::fold(lanes, columns, [&]<class V>(int32_t lane, int32_t c) CONVOY_LAMBDA {
      const int32_t skipped = lane * each;
      const int64_t row = first_row + skipped;
      const int64_t column = int64_t{first_column} + c;
      const auto count = static_cast<int32_t>(at_most(each, rows - skipped));
      set(lane * results + c,
          fold<V>({outer, row, column, row * tree.inner + column, tree.inner, count}));
    });
    CONVOY_ROLLED
    for (int32_t half = tree.lanes / 2; half > 0; half /= 2) {
      if (lanes <= half) continue;
      Team::each(lanes - half, columns, [&]<class V>(int32_t lane, int32_t c) CONVOY_LAMBDA {
        merge(lane * results + c, cell<V>((lane + half) * results + c));
      });
      lanes = half;
    }
    Team::each(1, columns, [&]<class V>(int32_t /*lane*/, int32_t c) CONVOY_LAMBDA {
      deliver<V>(c, (outer * tree.parts + part) * tree.inner + first_column + c);
    });
  }

  /// The cells are [result, lane].
  CONVOY_KERNEL void along_rows(uint32_t block) const {
    const ReduceTree& tree = pass.tree;
    const int64_t part = block % tree.parts;
    const int64_t first_row = int64_t{block / tree.parts} * results;
    const auto rows = static_cast<int32_t>(at_most(results, tree.outer - first_row));
    const int64_t first_column = part * tree.part_length;
    const int32_t items = items_of(part);
    const auto lanes = static_cast<int32_t>(at_most(tree.lanes, items));

    // The first round takes all whole turns of the lanes, and the second what is left over.
    CONVOY_ROLLED
    for (int32_t done = 0; done < items;) {
      const int32_t count = done == 0 ? items / lanes : 1;
      const int32_t used = done == 0 ? lanes : items - done;
      Team::fold(rows, used, [&]<class V>(int32_t r, int32_t lane) CONVOY_LAMBDA {
        const int64_t row = first_row + r;
        const int64_t column = first_column + done + lane;
        const auto partial = fold<V>({row, row, column, row * tree.length + column, lanes, count});
        if (done > 0) return merge(r * tree.lanes + lane, partial);
        set(r * tree.lanes + lane, partial);
      });
      done += count * used;
    }
    const int32_t spacing = merge_lanes(rows, lanes);
    Team::each(rows, 1, [&]<class V>(int32_t r, int32_t /*lane*/) CONVOY_LAMBDA {
      if constexpr (width<V> == 1) deliver<V>(r * spacing, (first_row + r) * tree.parts + part);
    });
    if constexpr (MapsRows<Kernel>) {
      if (tree.parts > 1) return;
      Team::fold(rows, static_cast<int32_t>(kernel.channels),
                 [&]<class V>(int32_t r, int32_t c)
                     CONVOY_LAMBDA { kernel.template map<V>(first_row + r, c); });
    }
  }

  /// Merges the first `lanes` lanes of each row, and returns how many cells apart the results lie.
  CONVOY_KERNEL int32_t merge_lanes(int32_t rows, int32_t lanes) const {
    const ReduceTree& tree = pass.tree;
    if constexpr (requires { Team::template merge_rows<State>(nullptr, 0, 0); }) {
      if (lanes == tree.lanes) {
        Team::template merge_rows<State>(cells, rows, lanes);
        return 1;
      }
    }
    CONVOY_ROLLED
    for (int32_t half = tree.lanes / 2; half > 0; half /= 2) {
      if (lanes <= half) continue;
      Team::each(rows, lanes - half, [&]<class V>(int32_t r, int32_t lane) CONVOY_LAMBDA {
        merge(r * tree.lanes + lane, cell<V>(r * tree.lanes + lane + half));
      });
      lanes = half;
    }
    return tree.lanes;
  }

  CONVOY_KERNEL int32_t items_of(int64_t part) const {
    const ReduceTree& tree = pass.tree;
    return static_cast<int32_t>(at_most(tree.part_length, tree.length - part * tree.part_length));
  }

  template <class V>
  CONVOY_KERNEL Partial<V, State> fold(const Run& items) const {
    if constexpr (Team::takes_parts) {
      const int64_t plane = pass.tree.outer * pass.tree.length * pass.tree.inner;
      if (pass.merges_parts) return merge_stored<V, State>(pass.from, plane, items);
    }
    return kernel.template fold<V>(items);
  }

  template <class V>
  CONVOY_KERNEL Partial<V, State> cell(int32_t index) const {
    return Partial<V, State>::read(cells + index, Team::cells);
  }

  template <class V>
  CONVOY_KERNEL void set(int32_t index, const Partial<V, State>& partial) const {
    partial.write(cells + index, Team::cells);
  }

  template <class V>
  CONVOY_KERNEL void merge(int32_t index, const Partial<V, State>& later) const {
    Partial<V, State> total = cell<V>(index);
    State::merge(total, later);
    set(index, total);
  }

  /// `place` is a flat index into [outer, part, inner].
  template <class V>
  CONVOY_KERNEL void deliver(int32_t index, int64_t place) const {
    const ReduceTree& tree = pass.tree;
    const Partial<V, State> total = cell<V>(index);
    if (tree.parts == 1) return kernel.finish(place, total);
    total.write(pass.to + place, tree.outer * tree.parts * tree.inner);
  }
};

}  // namespace convoy::kernels
