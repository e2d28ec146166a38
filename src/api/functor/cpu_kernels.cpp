// convoy_add_layer() compiles this for each instruction set.
#include "convoy/device/compiled_functor.h"
#include "convoy/engine/cpu_kernel.h"
#include "convoy/kernels/functor.h"
#include CONVOY_FUNCTOR_HEADER

template <class Functor, int Lanes>
const convoy::cpu::CompiledKernel* convoy::functor_cpu_table() {
  return cpu::table_of<Lanes>(kernels::FunctorKernels<Functor>());
}

template const convoy::cpu::CompiledKernel*
convoy::functor_cpu_table<CONVOY_FUNCTOR, CONVOY_LANES>();
