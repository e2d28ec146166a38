// The libraries' status codes as Errors, and owners for their handles.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "convoy/base/error.h"

namespace convoy::cuda {

/// `doing` completes "while ...".
void check(cudaError_t status, const char* doing);
void check(cublasStatus_t status, const char* doing);

int64_t free_gpu_bytes();

/// Says that it is the GPU's memory, which more RAM would not help.
inline Error out_of_gpu_memory(const std::string& detail) {
  return Error(ExitStatus::does_not_fit,
               "too little free GPU memory: {}. This is the card's own memory, so more "
               "RAM will not help; lower micro_batch, ask for a larger card, or look "
               "for other processes on it with nvidia-smi",
               detail);
}

/// Set once the GPU's work has outlasted a wait. cudaFree and cublasDestroy wait for the device
/// with no deadline, so from then on handles are left to the end of the process.
inline bool device_is_stuck = false;

/// Releasing cannot report anything useful, and fails anyway once the device has faulted.
template <auto release>
struct Releaser {
  template <class Handle>
  void operator()(Handle handle) const {
    if (!device_is_stuck) release(handle);
  }
};

template <class Handle, auto release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<release>>;

/// Puts a prepared command on a stream. It is empty where there is nothing to do.
using Launch = std::function<void(cudaStream_t)>;

}  // namespace convoy::cuda
