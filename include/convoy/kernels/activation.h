// Rectifiers. Each finds its slope from its output, so its input need not be kept.
#pragma once

#include "convoy/kernels/half.h"
#include "convoy/kernels/math.h"

namespace convoy::kernels {

template <class T>
struct Relu {
  using Stored = T;
  static constexpr const char* name = CONVOY_NAME_FOR(T, "relu");
  static constexpr const char* gradient_name = CONVOY_NAME_FOR(T, "relu_gradient");

  template <class V>
  CONVOY_KERNEL V apply(V x) const {
    return select(x < 0.0F, V{}, x);  // in this order, so that NaN survives
  }
  template <class V>
  CONVOY_KERNEL V gradient(V y, V dy) const {
    return select(y > 0.0F, dy, V{});
  }
};

template <class T>
struct LeakyRelu {
  using Stored = T;
  static constexpr const char* name = CONVOY_NAME_FOR(T, "leaky_relu");
  static constexpr const char* gradient_name = CONVOY_NAME_FOR(T, "leaky_relu_gradient");
  float slope;  ///< Not negative, or y would not show x's sign.

  template <class V>
  CONVOY_KERNEL V apply(V x) const {
    return select(x > 0.0F, x, x * slope);
  }
  template <class V>
  CONVOY_KERNEL V gradient(V y, V dy) const {
    return select(y > 0.0F, dy, dy * slope);
  }
};

template <class Function>
struct Activate {
  static constexpr const char* name = Function::name;
  using T = typename Function::Stored;
  Function function;
  const T* x;
  T* result;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(x, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i) const {
    return function.apply(load<V>(x + i));
  }
};

template <class Function>
struct ActivateGradient {
  static constexpr const char* name = Function::gradient_name;
  using T = typename Function::Stored;
  Function function;
  const T* y;
  const T* dy;
  T* result;

  CONVOY_KERNEL bool is_aligned() const { return all_aligned(y, dy, result); }

  template <class V>
  CONVOY_KERNEL V value(int64_t i) const {
    return function.gradient(load<V>(y + i), load<V>(dy + i));
  }
};

template <class... Functions>
using KernelsOfActivations = KernelList<Activate<Functions>..., ActivateGradient<Functions>...>;

using ActivationKernels = KernelsOfActivations<Relu<float>, Relu<Bf16>, Relu<Fp16>,
                                               LeakyRelu<float>, LeakyRelu<Bf16>, LeakyRelu<Fp16>>;

}  // namespace convoy::kernels
