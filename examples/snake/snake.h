#pragma once

#include <convoy/layer.h>

/// The Snake activation, x + gain * sin(alpha * x)^2 / alpha, which learns a frequency for each
/// channel. convoy works out the gradient.
struct Snake {
  float gain = 1;

  template <class T>
  CONVOY_FUNCTION T operator()(T x, T alpha) const {
    const T wave = sin(alpha * x);
    return x + select(alpha == 0, 0, gain * wave * wave / alpha);
  }
};
