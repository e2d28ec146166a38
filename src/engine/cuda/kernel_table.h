// The kernels, as nvcc compiled them.
#pragma once

#include "convoy/engine/cuda_kernel.h"

namespace convoy::cuda {

std::span<const CompiledKernel> compiled_kernels();

}  // namespace convoy::cuda
