// How a kernel is compiled for one instruction set. Use nothing from the standard library here: the
// linker could pick that copy of an inline function for processors that cannot run it.
#pragma once

#include <cstddef>

#include "convoy/kernels/kernel.h"

namespace convoy::cpu {

/// Part of a kernel's grid.
struct Tile {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
};

struct CompiledKernel {
  const char* name;
  void (*run)(const std::byte* functor, const Tile& tile);
};

template <int Lanes>
struct Floats {
  typedef float Vector __attribute__((vector_size(Lanes * sizeof(float))));
};

/// Runs as many whole Vs as fit, and returns the first column left over.
template <class V, class Kernel, class Row>
CONVOY_KERNEL int64_t run_columns(const Kernel& kernel, const Row& row, int64_t column,
                                  int64_t end) {
  for (; column + kernels::width<V> <= end; column += kernels::width<V>) {
    kernel.template run<V>(row, column);
  }
  return column;
}

template <int Lanes, class Kernel>
[[gnu::flatten]] static void run_tile(const std::byte* functor, const Tile& part) {
  // Local copies let the compiler keep these in registers across the kernel's stores.
  const Tile tile = part;
  Kernel kernel;
  __builtin_memcpy(static_cast<void*>(&kernel), functor, sizeof kernel);
  for (int64_t index = tile.first_row; index < tile.end_row; ++index) {
    const auto row = kernels::locate(kernel, index);
    int64_t column = tile.first_column;
    if constexpr (kernels::Vectorised<Kernel>) {
      column = run_columns<typename Floats<Lanes>::Vector>(kernel, row, column, tile.end_column);
      if (column == tile.end_column) continue;
      if (Lanes > 4) column = run_columns<Floats<4>::Vector>(kernel, row, column, tile.end_column);
      run_columns<float>(kernel, row, column, tile.end_column);
    } else {
      for (; column < tile.end_column; ++column) kernel.run(row, column);
    }
  }
}

/// In the list's order, and then one with a null name.
template <int Lanes, class... Kernels>
static const CompiledKernel* table_of(kernels::KernelList<Kernels...> /*list*/) {
  static constexpr CompiledKernel table[] = {{Kernels::name, run_tile<Lanes, Kernels>}..., {}};
  return table;
}

}  // namespace convoy::cpu
