#pragma once

#include <convoy/layer.h>

namespace lab {

/// Two inputs, two parameters, and an option of each kind.
struct Gate {
  static constexpr int inputs = 2;
  bool residual = false;
  int power = 1;
  float scale = 0.1F;

  template <class T>
  CONVOY_FUNCTION T operator()(T x, T gate, T weight, T bias) const {
    const T open = sigmoid(weight * gate + bias);
    T y = scale * x;
    for (int i = 0; i < power; ++i) y *= open;
    return residual ? x + y : y;
  }
};

/// No parameter and no option.
struct Mish {
  CONVOY_FUNCTION auto operator()(auto x) const { return x * tanh(log(1 + exp(x))); }
};

}  // namespace lab
