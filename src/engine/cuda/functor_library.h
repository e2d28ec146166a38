// Custom layers' kernels, which a user's program carries as the bytes of a shared library.
#pragma once

#include "convoy/device/custom_kernels.h"
#include "convoy/engine/cuda_kernel.h"

namespace convoy::cuda {

/// Loads its library for good, the first time. Throws an Error if the program has none.
const CompiledKernel& load_custom_kernel(const CustomKernel& kernel);

}  // namespace convoy::cuda
