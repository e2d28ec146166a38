// What one GPU thread does with a kernel.
#pragma once

#include "convoy/kernels/quad.h"
#include "kernel_table.h"

namespace convoy::cuda {

template <class Kernel>
constexpr int columns_per_cell = kernels::Vectorised<Kernel> ? kernels::width<kernels::Quad> : 1;

/// 64-bit division is slow on a GPU, and seldom needed.
CONVOY_KERNEL int64_t row_of(int64_t cell, const Grid& grid) {
  if (grid.cells == grid.cells_per_row) return 0;
  if (grid.cells > UINT32_MAX) return cell / grid.cells_per_row;
  return static_cast<uint32_t>(cell) / static_cast<uint32_t>(grid.cells_per_row);
}

/// Runs every `threads`th cell, from `thread` on.
template <class Kernel>
CONVOY_KERNEL void run_thread(const Kernel& kernel, const Grid& grid, int64_t thread,
                              int64_t threads) {
  for (int64_t cell = thread; cell < grid.cells; cell += threads) {
    const int64_t index = row_of(cell, grid);
    const auto row = kernels::locate(kernel, index);
    int64_t column = (cell - index * grid.cells_per_row) * columns_per_cell<Kernel>;
    if constexpr (!kernels::Vectorised<Kernel>) {
      kernel.run(row, column);
    } else if (column + columns_per_cell<Kernel> <= grid.columns) {
      kernel.template run<kernels::Quad>(row, column);
    } else {
      for (; column < grid.columns; ++column) kernel.template run<float>(row, column);
    }
  }
}

}  // namespace convoy::cuda
