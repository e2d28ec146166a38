// How a kernel is compiled for the GPU. Keep the part for nvcc thin: clang-tidy cannot read it.
#pragma once

#include <cstddef>
#include <span>

#include "convoy/kernels/pack.h"

namespace convoy::cuda {

/// A map's second argument. A cell is the columns that a thread takes at once. Neighbouring threads
/// take neighbouring cells of a row, so that their accesses coalesce.
struct Grid {
  int64_t columns;
  int64_t cells_per_row;
  int64_t cells;
  int64_t band;  ///< In an aligned pointwise kernel, the distance between a thread's cells.
};

/// So many cells make up the work of a thread there.
constexpr int pointwise_cells = 4;

/// One compiled form of a kernel.
struct Variant {
  const void* entry = nullptr;  ///< For cudaLaunchKernel, with the functor and its grid.
  int columns_per_cell = 1;

  /// The same code compiled for the host, for a simulated device to run.
  void (*host_body)(void** arguments, unsigned blocks, unsigned threads_per_block) = nullptr;
};

enum class Form { map, flat, by_channel, reduction, scan, product };

struct CompiledKernel {
  const char* name;
  Form form;
  size_t functor_bytes;
  size_t grid_bytes;
  Variant general;  ///< For any shape, at any address.
  Variant aligned;  ///< For whole cells, where is_aligned() holds. Not every kernel has one.
  bool (*is_aligned)(const std::byte* functor) = nullptr;
};

template <class Kernel>
concept HasAlignedVariant = requires(const Kernel& kernel) {
  kernel.is_aligned();
};

template <class Kernel>
CONVOY_KERNEL auto aligned_pack_of() {
  if constexpr (kernels::Pointwise<Kernel>) {
    return kernels::AlignedPack<std::remove_pointer_t<decltype(Kernel::result)>>();
  } else {
    return kernels::AlignedPack<typename Kernel::Stored>();
  }
}

template <class Kernel>
using AlignedPackOf = decltype(aligned_pack_of<Kernel>());

/// 64-bit division is slow on a GPU, and seldom needed.
CONVOY_KERNEL int64_t row_of(int64_t cell, const Grid& grid) {
  if (grid.cells == grid.cells_per_row) return 0;
  if (grid.cells > UINT32_MAX) return cell / grid.cells_per_row;
  return static_cast<uint32_t>(cell) / static_cast<uint32_t>(grid.cells_per_row);
}

// A runner's run(kernel, grid, thread, threads) is the work of one thread.

/// Runs every `threads`th cell, from `thread` on. Only Quads may have columns left over.
template <class V>
struct CellRunner {
  static constexpr int columns_per_cell = kernels::width<V>;

  template <class Kernel>
  CONVOY_KERNEL static void run(const Kernel& kernel, const Grid& grid, int64_t thread,
                                int64_t threads) {
    CONVOY_ROLLED
    for (int64_t cell = thread; cell < grid.cells; cell += threads) {
      const int64_t index = row_of(cell, grid);
      const auto row = kernels::locate(kernel, index);
      int64_t column = (cell - index * grid.cells_per_row) * columns_per_cell;
      if constexpr (!kernels::Vectorised<Kernel>) {
        kernel.run(row, column);
      } else if (!std::is_same_v<V, kernels::Quad> || column + columns_per_cell <= grid.columns) {
        kernels::run_at<V>(kernel, row, column);
      } else {
        CONVOY_ROLLED
        for (; column < grid.columns; ++column) kernels::run_at<float>(kernel, row, column);
      }
    }
  }
};

/// Runs cells that lie a band apart, and so in the same columns. It computes them all before it
/// stores any, so that their loads are in flight together and a channel's parameters are read once.
/// There is a thread for each cell of a band, and the cells count in 32 bits.
template <class V>
struct PointwiseRunner {
  static constexpr int columns_per_cell = kernels::width<V>;

  template <class Kernel>
  CONVOY_KERNEL static void run(const Kernel& kernel, const Grid& grid, int64_t thread,
                                int64_t /*threads*/) {
    const auto first = static_cast<uint32_t>(thread);
    const auto band = static_cast<uint32_t>(grid.band);
    const auto cells = static_cast<uint32_t>(grid.cells);
    if (first >= band) return;
    V values[pointwise_cells];
    for (uint32_t k = 0; k < pointwise_cells; ++k) {
      // A cell beyond the end repeats the first one, which spares a branch between the loads.
      const int64_t i =
          int64_t{first + k * band < cells ? first + k * band : first} * columns_per_cell;
      if constexpr (kernels::Flat<Kernel>) {
        values[k] = kernel.template value<V>(i);
      } else {
        const uint32_t place = first % static_cast<uint32_t>(grid.cells_per_row);
        values[k] = kernel.template value<V>(i, int64_t{place} * columns_per_cell);
      }
    }
    for (uint32_t k = 0; k < pointwise_cells; ++k) {
      const uint32_t cell = first + k * band;
      if (cell < cells) kernels::store(kernel.result + int64_t{cell} * columns_per_cell, values[k]);
    }
  }
};

/// A launch's argument, from its bytes.
template <class T>
static T argument_at(const void* bytes) {
  T argument;
  __builtin_memcpy(static_cast<void*>(&argument), bytes, sizeof argument);
  return argument;
}

template <class Kernel>
static bool has_aligned_operands(const std::byte* functor) {
  return argument_at<Kernel>(functor).is_aligned();
}

// Only the simulated device needs host bodies, and they take as long to compile as a card's code.
#ifdef CONVOY_WITHOUT_HOST_BODIES
#define CONVOY_HOST_BODY(...) nullptr
#else
#define CONVOY_HOST_BODY(...) __VA_ARGS__
#endif

#ifdef __CUDACC__
template <class Runner, class Kernel>
static __global__ void run_on_device(const __grid_constant__ Kernel kernel, const Grid grid) {
  Runner::run(kernel, grid, int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
              int64_t{gridDim.x} * blockDim.x);
}

template <class Runner, class Kernel>
static void run_on_host(void** arguments, unsigned blocks, unsigned threads_per_block) {
  const auto kernel = argument_at<Kernel>(arguments[0]);
  const auto grid = argument_at<Grid>(arguments[1]);
  const int64_t threads = int64_t{blocks} * threads_per_block;
  for (int64_t thread = 0; thread < threads; ++thread) Runner::run(kernel, grid, thread, threads);
}

template <class Runner, class Kernel>
static Variant variant_of() {
  return {reinterpret_cast<const void*>(run_on_device<Runner, Kernel>), Runner::columns_per_cell,
          CONVOY_HOST_BODY(run_on_host<Runner, Kernel>)};
}

/// This is for maps. The engine specialises it for its other kernels.
template <class Kernel>
struct Compiled {
  static CompiledKernel row() {
    using General = std::conditional_t<kernels::Vectorised<Kernel>, kernels::Quad, float>;
    CompiledKernel row{Kernel::name, Form::map, sizeof(Kernel), sizeof(Grid),
                       variant_of<CellRunner<General>, Kernel>()};
    if constexpr (kernels::Pointwise<Kernel>) {
      row.form = kernels::Flat<Kernel> ? Form::flat : Form::by_channel;
      row.aligned = variant_of<PointwiseRunner<AlignedPackOf<Kernel>>, Kernel>();
    } else if constexpr (HasAlignedVariant<Kernel>) {
      row.aligned = variant_of<CellRunner<AlignedPackOf<Kernel>>, Kernel>();
    }
    if constexpr (HasAlignedVariant<Kernel>) row.is_aligned = has_aligned_operands<Kernel>;
    return row;
  }
};

template <class... Kernels>
static std::span<const CompiledKernel> table_of(kernels::KernelList<Kernels...> /*list*/) {
  static const CompiledKernel table[] = {Compiled<Kernels>::row()...};
  return table;
}
#endif

}  // namespace convoy::cuda
