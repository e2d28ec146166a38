// Gathers all that convoy_add_layer() has compiled from one functor.
#include "convoy/device/compiled_functor.h"

#include "convoy/kernels/functor.h"
#include CONVOY_FUNCTOR_HEADER

#ifdef CONVOY_CUDA_LIBRARY
// The program carries the library as data. Linked, it would need CUDA on every node, and as a file
// of its own it could be left behind, or belong to another build. The symbols are local.
asm(".pushsection .rodata\n"
    "convoy_cuda_library:\n"
    ".incbin \"" CONVOY_CUDA_LIBRARY
    "\"\n"
    "convoy_cuda_library_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char convoy_cuda_library[];
extern "C" [[gnu::visibility("hidden")]] const char convoy_cuda_library_end[];
#endif

template <class Functor>
const convoy::CompiledFunctor& convoy::compiled_by_convoy_add_layer() {
  static const CompiledFunctor compiled = [] {
    CompiledFunctor result{};
    result.inputs = kernels::Signature<Functor>::inputs;
    result.parameters = kernels::Signature<Functor>::parameters;
    result.baseline = functor_cpu_table<Functor, 4>;
#ifdef __x86_64__
    result.avx2 = functor_cpu_table<Functor, 8>;
    result.avx512 = functor_cpu_table<Functor, 16>;
#endif
#ifdef CONVOY_CUDA_LIBRARY
    result.cuda_library = convoy_cuda_library;
    result.cuda_library_bytes = reinterpret_cast<uintptr_t>(convoy_cuda_library_end) -
                                reinterpret_cast<uintptr_t>(convoy_cuda_library);
#endif
    return result;
  }();
  return compiled;
}

template const convoy::CompiledFunctor& convoy::compiled_by_convoy_add_layer<CONVOY_FUNCTOR>();
