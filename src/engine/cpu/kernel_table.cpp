// Compiled once per instruction set. Use nothing from the standard library here: the linker could
// pick this file's copy of an inline function for processors that cannot run it.
#include "kernel_table.h"

#include "convoy/kernels/all.h"

namespace convoy::cpu {
namespace {

using Wide = float __attribute__((vector_size(CONVOY_LANES * sizeof(float))));
using Narrow = float __attribute__((vector_size(4 * sizeof(float))));

/// Runs as many whole Vs as fit, and returns the first column left over.
template <class V, class Kernel, class Row>
CONVOY_KERNEL int64_t run_columns(const Kernel& kernel, const Row& row, int64_t column,
                                  int64_t end) {
  for (; column + kernels::width<V> <= end; column += kernels::width<V>) {
    kernel.template run<V>(row, column);
  }
  return column;
}

template <class Kernel>
[[gnu::flatten]] void run_tile(const std::byte* functor, const Tile& part) {
  // Local copies let the compiler keep these in registers across the kernel's stores.
  const Tile tile = part;
  Kernel kernel;
  __builtin_memcpy(&kernel, functor, sizeof kernel);
  for (int64_t index = tile.first_row; index < tile.end_row; ++index) {
    const auto row = kernels::locate(kernel, index);
    int64_t column = tile.first_column;
    if constexpr (kernels::Vectorised<Kernel>) {
      column = run_columns<Wide>(kernel, row, column, tile.end_column);
      if (column == tile.end_column) continue;
      if (CONVOY_LANES > 4) column = run_columns<Narrow>(kernel, row, column, tile.end_column);
      run_columns<float>(kernel, row, column, tile.end_column);
    } else {
      for (; column < tile.end_column; ++column) kernel.run(row, column);
    }
  }
}

template <class... Kernels>
const CompiledKernel* table_of(kernels::KernelList<Kernels...> /*list*/) {
  static constexpr CompiledKernel table[] = {{Kernels::name, run_tile<Kernels>}..., {}};
  return table;
}

}  // namespace

const CompiledKernel* CONVOY_KERNEL_TABLE() {
  return table_of(kernels::AllKernels());
}

}  // namespace convoy::cpu
