#pragma once

#include "convoy/engine/cuda.h"

namespace convoy::cuda {

/// The device must be this thread's current one.
std::unique_ptr<CudaEngine> make_engine(const GpuInfo& gpu, const CudaOptions& options);

}  // namespace convoy::cuda
