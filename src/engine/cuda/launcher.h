// Commands as calls of CUDA, cuBLAS and cuDNN.
#pragma once

#include "conv_launcher.h"
#include "gemm_launcher.h"
#include "kernel_launcher.h"

namespace convoy::cuda {

class Launcher {
 public:
  Launcher(const GpuInfo& gpu, const CudaOptions& options)
      : tf32_(options.tf32),
        kernels_(gpu, *options.custom),
        gemms_(options.tf32),
        convolutions_(options.tf32) {}

  Launch prepare(const Command& command) {
    return std::visit([&](const auto& kind) { return launch_of(kind); }, command);
  }

  ConvChoice choice_for(const ConvCommand& command) {
    return convolutions_.plan_for(command).choice();
  }

  std::string device_profile() const { return convolutions_.device_profile(); }

 private:
  Launch launch_of(const GemmCommand& command) { return gemms_.prepare(command); }
  Launch launch_of(const ConvCommand& command) {
    if (has_own_gpu_kernel(command.shape, tf32_)) return kernels_.prepare(command);
    return convolutions_.prepare(command);
  }
  Launch launch_of(const auto& command) { return kernels_.prepare(command); }

  bool tf32_;
  KernelLauncher kernels_;
  GemmLauncher gemms_;
  ConvLauncher convolutions_;
};

}  // namespace convoy::cuda
