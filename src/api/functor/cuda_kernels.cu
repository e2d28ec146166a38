// convoy_add_layer() makes a shared library of this, which only a GPU job loads.
#include "convoy/engine/cuda_kernel.h"
#include "convoy/kernels/functor.h"
#include CONVOY_FUNCTOR_HEADER

namespace convoy::cuda {

/// A thread takes one column, since a functor's numbers are not written for Quads.
template <class Kernel>
struct OneColumn {
  static constexpr const char* name = Kernel::name;
  Kernel kernel;

  CONVOY_KERNEL void run(int64_t row, int64_t column) const {
    kernel.template run<float>(row, column);
  }
};

template <class... Kernels>
const CompiledKernel* by_columns(kernels::KernelList<Kernels...> /*list*/) {
  return table_of(kernels::KernelList<OneColumn<Kernels>...>()).data();
}

}  // namespace convoy::cuda

extern "C" [[gnu::visibility("default")]] const convoy::cuda::CompiledKernel*
convoy_functor_kernels() {
  return convoy::cuda::by_columns(convoy::kernels::FunctorKernels<CONVOY_FUNCTOR>());
}
