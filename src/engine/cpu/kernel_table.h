// The kernels, as compiled for each instruction set.
#pragma once

#include "convoy/engine/cpu_kernel.h"

namespace convoy::cpu {

/// Each table ends with a null name. The last two exist on x86-64 only.
const CompiledKernel* baseline_kernels();
const CompiledKernel* avx2_kernels();
const CompiledKernel* avx512_kernels();

}  // namespace convoy::cpu
