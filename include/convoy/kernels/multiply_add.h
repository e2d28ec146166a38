// The fused multiply-add of the kernels that only a GPU runs.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// A simulated device rounds twice, since fmaf() would be a library call there.
CONVOY_KERNEL float multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

}  // namespace convoy::kernels
