// Activations. Each finds its slope from its output, so its input need not be kept.
#pragma once

#include "convoy/kernels/math.h"

namespace convoy::kernels {

struct Relu {
  static constexpr const char* name = "relu";
  static constexpr const char* gradient_name = "relu_gradient";

  template <class V>
  CONVOY_KERNEL V apply(V x) const {
    return select(x < 0.0F, V{}, x);  // in this order, so that NaN survives
  }
  template <class V>
  CONVOY_KERNEL V gradient(V y, V dy) const {
    return select(y > 0.0F, dy, V{});
  }
};

struct LeakyRelu {
  static constexpr const char* name = "leaky_relu";
  static constexpr const char* gradient_name = "leaky_relu_gradient";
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

struct Tanh {
  static constexpr const char* name = "tanh";
  static constexpr const char* gradient_name = "tanh_gradient";

  template <class V>
  CONVOY_KERNEL V apply(V x) const {
    return tanh(x);
  }
  template <class V>
  CONVOY_KERNEL V gradient(V y, V dy) const {
    return dy * (1.0F - y * y);
  }
};

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  static constexpr const char* gradient_name = "sigmoid_gradient";

  template <class V>
  CONVOY_KERNEL V apply(V x) const {
    return sigmoid(x);
  }
  template <class V>
  CONVOY_KERNEL V gradient(V y, V dy) const {
    return dy * (1.0F - y) * y;
  }
};

struct Exponential {
  static constexpr const char* name = "exp";
  static constexpr const char* gradient_name = "exp_gradient";

  template <class V>
  CONVOY_KERNEL V apply(V x) const {
    return exp(x);
  }
  template <class V>
  CONVOY_KERNEL V gradient(V y, V dy) const {
    return dy * y;
  }
};

struct UnitClamp {
  static constexpr const char* name = "unit_clamp";
  static constexpr const char* gradient_name = "unit_clamp_gradient";

  template <class V>
  CONVOY_KERNEL V apply(V x) const {
    return clamp(x, 0, 1);
  }
  template <class V>
  CONVOY_KERNEL V gradient(V y, V dy) const {
    return select(y > 0.0F, select(y < 1.0F, dy, V{}), V{});
  }
};

template <class Function>
struct Activate {
  static constexpr const char* name = Function::name;
  Function function;
  const float* x;
  float* y;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    store(y + i, function.apply(load<V>(x + i)));
  }
};

template <class Function>
struct ActivateGradient {
  static constexpr const char* name = Function::gradient_name;
  Function function;
  const float* y;
  const float* dy;
  float* dx;

  template <class V>
  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    store(dx + i, function.gradient(load<V>(y + i), load<V>(dy + i)));
  }
};

template <class... Functions>
using KernelsOfActivations = KernelList<Activate<Functions>..., ActivateGradient<Functions>...>;

using ActivationKernels =
    KernelsOfActivations<Relu, LeakyRelu, Tanh, Sigmoid, Exponential, UnitClamp>;

}  // namespace convoy::kernels
