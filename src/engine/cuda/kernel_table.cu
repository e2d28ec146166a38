// The only file that nvcc compiles. Keep it thin: clang-tidy cannot read it.
#include "cells.h"
#include "convoy/kernels/all.h"

namespace convoy::cuda {
namespace {

template <class Kernel>
__global__ void run_on_device(const __grid_constant__ Kernel kernel, const Grid grid) {
  run_thread(kernel, grid, int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
             int64_t{gridDim.x} * blockDim.x);
}

template <class Kernel>
void run_on_host(void** arguments, unsigned blocks, unsigned threads_per_block) {
  Kernel kernel;
  Grid grid;
  __builtin_memcpy(&kernel, arguments[0], sizeof kernel);
  __builtin_memcpy(&grid, arguments[1], sizeof grid);
  const int64_t threads = int64_t{blocks} * threads_per_block;
  for (int64_t thread = 0; thread < threads; ++thread) run_thread(kernel, grid, thread, threads);
}

template <class... Kernels>
std::span<const CompiledKernel> table_of(kernels::KernelList<Kernels...> /*list*/) {
  static const CompiledKernel table[] = {
      {Kernels::name, reinterpret_cast<const void*>(run_on_device<Kernels>), sizeof(Kernels),
       columns_per_cell<Kernels>, run_on_host<Kernels>}...};
  return table;
}

}  // namespace

std::span<const CompiledKernel> compiled_kernels() {
  return table_of(kernels::AllKernels());
}

}  // namespace convoy::cuda
