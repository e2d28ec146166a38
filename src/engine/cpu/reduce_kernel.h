// How a reducer is compiled for one instruction set. The warning in cpu_kernel.h holds here too.
#pragma once

#include "convoy/engine/cpu_kernel.h"
#include "convoy/kernels/reducer.h"
#include "convoy/kernels/shuffle.h"

namespace convoy::cpu {

/// A block's cells stay in the first-level cache.
constexpr int reduce_block_cells = 2048;

/// One thread, which takes a block's lanes a vector at a time.
template <int Lanes>
struct VectorTeam {
  static constexpr int cells = reduce_block_cells;
  static constexpr bool takes_parts = true;

  template <class Body>
  CONVOY_KERNEL static void fold(int32_t rows, int32_t columns, const Body& body) {
    each(rows, columns, body);
  }

  template <class Body>
  CONVOY_KERNEL static void each(int32_t rows, int32_t columns, const Body& body) {
    for (int32_t row = 0; row < rows; ++row) {
      sweep_columns<Lanes>(0, columns, [&]<class V>(int32_t column) CONVOY_LAMBDA {
        body.template operator()<V>(row, column);
      });
    }
  }

  /// Each round packs the rows' remaining lanes side by side, so that vectors stay full to the end.
  /// The last vector of a round may hold stale cells, whose results nothing reads.
  template <class State>
  CONVOY_KERNEL static void merge_rows(float* first, int32_t rows, int32_t lanes) {
    using Cell = kernels::Partial<Vector, State>;
    for (int32_t half = lanes / 2; half >= Lanes; half /= 2) {
      for (int32_t to = 0; to < rows * half; to += Lanes) {
        const float* from = first + to + (to & -half);
        Cell total = Cell::read(from, cells);
        State::merge(total, Cell::read(from + half, cells));
        total.write(first + to, cells);
      }
    }
    merge_short_rows<State, Lanes / 2>(first, rows, lanes);
  }

 private:
  using Vector = typename Floats<Lanes>::Vector;

  /// The rounds from that in which a vector holds whole rows, of 2 * `half` lanes.
  template <class State, int half>
  CONVOY_KERNEL static void merge_short_rows(float* first, int32_t rows, int32_t lanes) {
    using Cell = kernels::Partial<Vector, State>;
    decltype(Vector{} < Vector{}) lower{};
#pragma GCC unroll 16
    for (int i = 0; i < Lanes; ++i) lower[i] = i + (i & -half);
    for (int32_t to = 0; half < lanes && to < rows * half; to += Lanes) {
      Cell total = Cell::read(first + to + to, cells);
      Cell later = Cell::read(first + to + to + Lanes, cells);
      for (int k = 0; k < State::terms; ++k) {
        const Vector both[2] = {total[k], later[k]};
        total[k] = kernels::shuffled(both[0], both[1], lower);
        later[k] = kernels::shuffled(both[0], both[1], lower + half);
      }
      State::merge(total, later);
      total.write(first + to, cells);
    }
    if constexpr (half > 1) merge_short_rows<State, half / 2>(first, rows, lanes);
  }
};

template <int Lanes, class Kernel>
[[gnu::flatten]] static void reduce_blocks(const std::byte* functor,
                                           const kernels::ReducePass& given, int64_t first_block,
                                           int64_t end_block) {
  // As for a map, local copies can stay in registers.
  const kernels::ReducePass pass = given;
  Kernel kernel;
  __builtin_memcpy(static_cast<void*>(&kernel), functor, sizeof kernel);
  alignas(64) float cells[Kernel::State::terms * reduce_block_cells];
  const kernels::ReduceBlock<VectorTeam<Lanes>, Kernel> work{
      kernel, pass, reduce_block_cells / pass.tree.lanes, cells};
  for (int64_t block = first_block; block < end_block; ++block)
    work.run(static_cast<uint32_t>(block));
}

template <int Lanes, kernels::Reducer Kernel>
struct Compiled<Lanes, Kernel> {
  static constexpr CompiledKernel row{Kernel::name, nullptr, reduce_blocks<Lanes, Kernel>};
};

}  // namespace convoy::cpu
