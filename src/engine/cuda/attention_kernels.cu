// Attention's kernels, for nvcc. Keep it thin: clang-tidy cannot read it.
#include "attention_kernels.h"

namespace convoy::cuda {
namespace {

template <class Kernel>
__global__ void __launch_bounds__(block_threads)
    attention_on_device([[maybe_unused]] const __grid_constant__ AttentionOperands operands) {
#if __CUDA_ARCH__ >= 800
  __shared__ __align__(128) char shared[Kernel::Tiles::shared_bytes];
  ThreadBlock block(shared);
  Kernel(block, operands).run();
#else
  __trap();
#endif
}

template <class Kernel>
struct AttentionEntry {
  static const void* get() { return reinterpret_cast<const void*>(attention_on_device<Kernel>); }
};

}  // namespace

const void* attention_entry(const AttentionLaunch& launch) {
  return AttentionInstances<AttentionEntry>::find(launch);
}

}  // namespace convoy::cuda
