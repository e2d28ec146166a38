// The instances of attention's kernels that are compiled, for a card and for the host alike.
#pragma once

#include "attention_by_keys.h"
#include "attention_by_queries.h"

namespace convoy::cuda {

/// Returns Compiled<Kernel>::get() for the kernel that runs the launch.
template <template <class> class Compiled>
class AttentionInstances {
 public:
  static auto find(const AttentionLaunch& launch) {
    return launch.type == DType::bf16 ? of_type<kernels::Bf16>(launch)
                                      : of_type<kernels::Fp16>(launch);
  }

 private:
  template <class T>
  static auto of_type(const AttentionLaunch& launch) {
    const int head_size = launch.operands.head_size;
    if (head_size <= 32) return of_width<T, 32>(launch.kernel);
    return head_size <= 64 ? of_width<T, 64>(launch.kernel) : of_width<T, 128>(launch.kernel);
  }

  template <class T, int Width>
  static auto of_width(AttentionKernel kernel) {
    if (kernel == AttentionKernel::forward) return Compiled<AttentionForward<T, Width>>::get();
    return kernel == AttentionKernel::query_gradient
               ? Compiled<AttentionQueryGradient<T, Width>>::get()
               : Compiled<AttentionKeyGradient<T, Width>>::get();
  }
};

}  // namespace convoy::cuda
