// How a kernel is compiled for the GPU. Keep the part for nvcc thin: clang-tidy cannot read it.
#pragma once

#include <cstddef>
#include <span>

#include "convoy/kernels/quad.h"

namespace convoy::cuda {

/// A kernel's second argument. Neighbouring threads take neighbouring cells of a row, so that their
/// accesses coalesce.
struct Grid {
  int64_t columns;
  int64_t cells_per_row;
  int64_t cells;
};

struct CompiledKernel {
  const char* name;
  const void* entry;  ///< For cudaLaunchKernel, with the functor and a Grid.
  size_t functor_bytes;
  int columns_per_cell;

  /// The same code compiled for the host, for a simulated device to run.
  void (*host_body)(void** arguments, unsigned blocks, unsigned threads_per_block);
};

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

#ifdef __CUDACC__
template <class Kernel>
static __global__ void run_on_device(const __grid_constant__ Kernel kernel, const Grid grid) {
  run_thread(kernel, grid, int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
             int64_t{gridDim.x} * blockDim.x);
}

template <class Kernel>
static void run_on_host(void** arguments, unsigned blocks, unsigned threads_per_block) {
  Kernel kernel;
  Grid grid;
  __builtin_memcpy(static_cast<void*>(&kernel), arguments[0], sizeof kernel);
  __builtin_memcpy(&grid, arguments[1], sizeof grid);
  const int64_t threads = int64_t{blocks} * threads_per_block;
  for (int64_t thread = 0; thread < threads; ++thread) run_thread(kernel, grid, thread, threads);
}

template <class... Kernels>
static std::span<const CompiledKernel> table_of(kernels::KernelList<Kernels...> /*list*/) {
  static const CompiledKernel table[] = {
      {Kernels::name, reinterpret_cast<const void*>(run_on_device<Kernels>), sizeof(Kernels),
       columns_per_cell<Kernels>, run_on_host<Kernels>}...};
  return table;
}
#endif

}  // namespace convoy::cuda
