// What convoy_add_layer() makes of a custom layer's functor. Not public API.
#pragma once

#include <cstddef>

namespace convoy {
namespace cpu {
struct CompiledKernel;
}

/// Each table is in the order of kernels::FunctorKernels.
struct CompiledFunctor {
  using CpuTable = const cpu::CompiledKernel* (*)();

  int inputs;
  int parameters;
  /// Call only those that the processor can run. The last two exist on x86-64 only.
  CpuTable baseline;
  CpuTable avx2;
  CpuTable avx512;
  /// The bytes of a shared library with the function convoy_functor_kernels(). None without CUDA.
  const char* cuda_library;
  size_t cuda_library_bytes;
};

/// The name is for a linker's error to show, where a project lacks that call.
template <class Functor>
const CompiledFunctor& compiled_by_convoy_add_layer();

template <class Functor, int Lanes>
const cpu::CompiledKernel* functor_cpu_table();

}  // namespace convoy
