// Commands as calls of CUDA, cuBLAS and cuDNN.
#pragma once

#include <functional>
#include <map>

#include "conv_plan.h"
#include "convoy/engine/cuda.h"

namespace convoy::cuda {

using Launch = std::function<void(cudaStream_t)>;

class Launcher {
 public:
  /// Matrix products and convolutions will run on `compute`, whatever stream they are given.
  Launcher(const GpuInfo& gpu, cudaStream_t compute, bool tf32);

  /// Empty where there is nothing to do.
  Launch prepare(const Command& command);

  std::string device_profile() const;

 private:
  Launch prepare_gemm(const GemmCommand& command);
  Launch prepare_conv(const ConvCommand& command);

  cudaStream_t compute_;
  bool tf32_;
  Owned<cublasHandle_t, cublasDestroy_v2> blas_;
  Owned<cudnnHandle_t, cudnnDestroy> dnn_;
  std::map<std::tuple<ConvPass, ConvShape, int64_t>, ConvPlan> plans_;
};

}  // namespace convoy::cuda
