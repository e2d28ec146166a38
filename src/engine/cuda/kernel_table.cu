// The kernels that commands name, for nvcc. Keep it thin: clang-tidy cannot read it.
#include "convoy/kernels/all.h"
#include "convoy/kernels/fold_taps.h"
#include "kernel_table.h"
#include "optimizer_list.h"
#include "reduce_kernel.h"
#include "scan_kernel.h"

namespace convoy::cuda {

std::span<const CompiledKernel> compiled_kernels() {
  using GpuOnly = decltype(kernels::RecurrentScans() + kernels::KernelList<kernels::FoldTaps>());
  return table_of(decltype(kernels::AllKernels() + kernels::OptimizerKernels() + GpuOnly())());
}

}  // namespace convoy::cuda
