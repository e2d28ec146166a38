// The kernels, as nvcc compiled them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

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

std::span<const CompiledKernel> compiled_kernels();

}  // namespace convoy::cuda
