// The only file of the engine that nvcc compiles. Keep it thin: clang-tidy cannot read it.
#include "convoy/kernels/all.h"
#include "kernel_table.h"

namespace convoy::cuda {

std::span<const CompiledKernel> compiled_kernels() {
  return table_of(kernels::AllKernels());
}

}  // namespace convoy::cuda
