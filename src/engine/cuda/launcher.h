// Commands as calls of CUDA, cuBLAS and cuDNN.
#pragma once

#include <functional>
#include <map>

#include "conv_plan.h"
#include "convoy/engine/cuda.h"

namespace convoy::cuda {

struct CompiledKernel;

using Launch = std::function<void(cudaStream_t)>;

class Launcher {
 public:
  /// Matrix products and convolutions will run on `compute`, whatever stream they are given.
  Launcher(const GpuInfo& gpu, cudaStream_t compute, const CudaOptions& options);

  /// Empty where there is nothing to do.
  Launch prepare(const Command& command);

  std::string device_profile() const;

 private:
  const CompiledKernel& find_kernel(const char* name) const;
  Launch prepare_map(const MapCommand& command) const;
  Launch prepare_gemm(const GemmCommand& command);
  Launch prepare_conv(const ConvCommand& command);

  GpuInfo gpu_;
  cudaStream_t compute_;
  bool tf32_;
  const CustomKernels& custom_;
  Owned<cublasHandle_t, cublasDestroy_v2> blas_;
  Owned<cudnnHandle_t, cudnnDestroy> dnn_;
  std::map<std::tuple<ConvPass, ConvShape, int64_t>, ConvPlan> plans_;
};

}  // namespace convoy::cuda
