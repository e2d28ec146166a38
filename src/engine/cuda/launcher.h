// Commands as calls of CUDA, cuBLAS and cuDNN.
#pragma once

#include <map>

#include "conv_plan.h"
#include "convoy/engine/cuda.h"
#include "status.h"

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
  /// Empty unless fuses_attention(), and the command has_fused_gpu_kernel().
  Launch prepare(const AttentionCommand& command) const;

  bool fuses_attention() const;

 private:
  const CompiledKernel& find_kernel(const char* name) const;

  GpuInfo gpu_;
  const CustomKernels& custom_;
};

class GemmLauncher {
 public:
  explicit GemmLauncher(bool tf32);

  Launch prepare(const GemmCommand& command) const;

 private:
  Owned<cublasHandle_t, cublasDestroy_v2> blas_;
};

class ConvLauncher {
 public:
  explicit ConvLauncher(bool tf32);

  Launch prepare(const ConvCommand& command);

  /// Plans each shape once.
  const ConvPlan& plan_for(const ConvCommand& command);

  std::string device_profile() const;

 private:
  bool tf32_;
  Owned<cudnnHandle_t, cudnnDestroy> dnn_;
  std::map<std::tuple<ConvPass, ConvShape, int64_t>, ConvPlan> plans_;
};

/// Loads its library for good, the first time. Throws an Error if the program has none.
const CompiledKernel& load_custom_kernel(const CustomKernel& kernel);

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
  bool fuses_attention() const { return kernels_.fuses_attention(); }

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

/// The device must be this thread's current one.
std::unique_ptr<CudaEngine> make_engine(const GpuInfo& gpu, const CudaOptions& options);

}  // namespace convoy::cuda
