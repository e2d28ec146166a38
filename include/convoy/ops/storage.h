// For ops whose tensors may be stored in 16 bits.
#pragma once

#include "convoy/graph/lowering.h"
#include "convoy/kernels/half.h"

namespace convoy::ops {

/// Calls work(T{}) with the type that kernels know `type` as.
template <class Work>
void with_storage(DType type, Work work) {
  if (type == DType::bf16) return work(kernels::Bf16{});
  if (type == DType::f16) return work(kernels::Fp16{});
  work(float{});
}

/// One of the two types is fp32, and the other has 16 bits.
void emit_cast(CommandList& list, const void* x, DType from, void* y, DType to, int64_t count);

}  // namespace convoy::ops
