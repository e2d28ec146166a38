// The kernels, as compiled for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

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

/// Each table ends with a null name. The last two exist on x86-64 only.
const CompiledKernel* baseline_kernels();
const CompiledKernel* avx2_kernels();
const CompiledKernel* avx512_kernels();

}  // namespace convoy::cpu
