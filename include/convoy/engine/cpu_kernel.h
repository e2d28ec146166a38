// How a kernel is compiled for one instruction set. Use nothing from the standard library here: the
// linker could pick that copy of an inline function for processors that cannot run it.
#pragma once

#include <cstddef>

#include "convoy/kernels/half.h"
#include "convoy/kernels/reduce_tree.h"

namespace convoy::cpu {

/// Part of a kernel's grid.
struct Tile {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
};

/// A map has `run`, and a reducer has `reduce`.
struct CompiledKernel {
  const char* name;
  void (*run)(const std::byte* functor, const Tile& tile);
  void (*reduce)(const std::byte* functor, const kernels::ReducePass& pass, int64_t first_block,
                 int64_t end_block);
};

template <int Lanes>
struct Floats {
  typedef float Vector __attribute__((vector_size(Lanes * sizeof(float))));
};

/// Calls body.operator()<V>(column) up to `end`, with the widest Vs that fit.
template <int Lanes, class Index, class Body>
CONVOY_KERNEL void sweep_columns(Index column, Index end, const Body& body) {
  for (; column + Lanes <= end; column += Lanes) {
    body.template operator()<typename Floats<Lanes>::Vector>(column);
  }
  if (column == end) return;
  if constexpr (Lanes > 4) {
    for (; column + 4 <= end; column += 4) body.template operator()<Floats<4>::Vector>(column);
  }
  for (; column < end; ++column) body.template operator()<float>(column);
}

template <int Lanes, class Kernel>
[[gnu::flatten]] static void run_tile(const std::byte* functor, const Tile& part) {
  // Local copies let the compiler keep these in registers across the kernel's stores.
  const Tile tile = part;
  Kernel kernel;
  __builtin_memcpy(static_cast<void*>(&kernel), functor, sizeof kernel);
  for (int64_t index = tile.first_row; index < tile.end_row; ++index) {
    const auto row = kernels::locate(kernel, index);
    if constexpr (kernels::Vectorised<Kernel>) {
      sweep_columns<Lanes>(tile.first_column, tile.end_column,
                           [&]<class V>(int64_t column)
                               CONVOY_LAMBDA { kernels::run_at<V>(kernel, row, column); });
    } else {
      for (int64_t column = tile.first_column; column < tile.end_column; ++column) {
        kernel.run(row, column);
      }
    }
  }
}

/// This is for maps. The engine specialises it for reducers.
template <int Lanes, class Kernel>
struct Compiled {
  static constexpr CompiledKernel row{Kernel::name, run_tile<Lanes, Kernel>, nullptr};
};

/// In the list's order, and then one with a null name.
template <int Lanes, class... Kernels>
static const CompiledKernel* table_of(kernels::KernelList<Kernels...> /*list*/) {
  static constexpr CompiledKernel table[] = {Compiled<Lanes, Kernels>::row..., {}};
  return table;
}

}  // namespace convoy::cpu
