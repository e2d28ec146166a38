// Launching convoy's own kernels.
#pragma once

#include "convoy/engine/cuda.h"
#include "launch.h"

namespace convoy::cuda {

struct CompiledKernel;

class KernelLauncher {
 public:
  /// Loads every built-in kernel, and throws if there is no code for this card.
  KernelLauncher(const GpuInfo& gpu, const CustomKernels& custom);

  Launch prepare(const MapCommand& command) const;
  Launch prepare(const ReduceCommand& command) const;
  /// Empty unless the card can hold all of the scan's blocks at once.
  Launch prepare(const ScanCommand& command) const;
  /// For a shape that has_own_gpu_kernel().
  Launch prepare(const ConvCommand& command) const;

 private:
  const CompiledKernel& find_kernel(const char* name) const;

  GpuInfo gpu_;
  const CustomKernels& custom_;
};

}  // namespace convoy::cuda
