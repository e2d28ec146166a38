#include "status.h"

namespace convoy::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation)
    throw out_of_gpu_memory(fmt::format("it ran out while {}", doing));
  throw Error("the GPU failed while {}: {} ({})", doing, cudaGetErrorString(status),
              cudaGetErrorName(status));
}

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw out_of_gpu_memory(fmt::format("it ran out while {}", doing));
  throw Error("cuBLAS failed while {}: {}", doing, cublasGetStatusString(status));
}

int64_t free_gpu_bytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "reading its free memory");
  return static_cast<int64_t>(free);
}

}  // namespace convoy::cuda
