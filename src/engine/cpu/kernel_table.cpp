// Compiled once per instruction set, so the warning in cpu_kernel.h holds here too.
#include "kernel_table.h"

#include "convoy/kernels/all.h"
#include "formula_kernel.h"
#include "optimizer_list.h"
#include "reduce_kernel.h"

namespace convoy::cpu {

const CompiledKernel* CONVOY_KERNEL_TABLE() {
  return table_of<CONVOY_LANES>(decltype(kernels::AllKernels() + kernels::OptimizerKernels())());
}

}  // namespace convoy::cpu
