// A tensor whose type of storage is known only at run time. A kernel that is bound by arithmetic
// does not feel the branch, and so needs no instance for each type.
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

struct AnyFloats {
  enum class Type : int32_t { f32, bf16, fp16 };
  void* start;
  Type type;

  /// Calls work() with a pointer of the right type.
  template <class Work>
  CONVOY_KERNEL auto visit(const Work& work) const {
    if (type == Type::f32) return work(static_cast<float*>(start));
    if (type == Type::bf16) return work(static_cast<Bf16*>(start));
    return work(static_cast<Fp16*>(start));
  }

  template <class V>
  CONVOY_KERNEL V at(int64_t i) const {
    return visit([&](const auto* floats) CONVOY_LAMBDA { return load<V>(floats + i); });
  }

  template <class V>
  CONVOY_KERNEL void set(int64_t i, V value) const {
    visit([&](auto* floats) CONVOY_LAMBDA { store(floats + i, value); });
  }
};

}  // namespace convoy::kernels
