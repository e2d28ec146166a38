// The error function, GELU and SiLU, and their slopes. The rules of math.h hold here too.
//
// Each result is within 4e-7 of the exact one, measured against the larger
// of 1 and its size. Far below zero, where these functions vanish, it stays within 1e-4 of its
// size.
#pragma once

#include "convoy/kernels/math.h"

namespace convoy::kernels {

constexpr float log2_of_e = 1.44269504F;

/// 2^x for x up to 127, within 2e-7 relative error. Gives 0 below -126.5. NaN stays NaN.
template <class V>
CONVOY_KERNEL V exp2(V x) {
  const V clamped = larger(splat<V>(-127), x);
  const V n = (clamped + rounding_bias) - rounding_bias;
  const V r = clamped - n;
  // A minimax fit for |r| up to 1/2.
  V series = r * 0.00132647576F + 0.00967152324F;
  series = series * r + 0.0555073395F;
  series = series * r + 0.240222424F;
  series = series * r + 0.693147004F;
  return (series * r + 1.0F) * power_of_two(n);
}

/// The standard normal distribution beyond `size`, which is not negative, has the mass
/// bell * ratio. It comes in two factors because the density shares the first.
template <class V>
struct NormalTail {
  CONVOY_KERNEL explicit NormalTail(V size) : bell(exp2(size * size * (-0.5F * log2_of_e))) {
    // A minimax fit of Mills' ratio over sqrt(2 pi).
    const V t = 4.0F / (size + 4.0F);
    V series = t * -0.0867741629F + 0.321885198F;
    series = series * t - 0.234506786F;
    series = series * t + 0.253758758F;
    series = series * t + 0.0371697806F;
    series = series * t + 0.109408334F;
    ratio = (series * t + 0.0990589261F) * t;
  }

  V bell;  ///< exp(-size^2 / 2).
  V ratio;
};

template <class V>
CONVOY_KERNEL V erf(V x) {
  const V size = magnitude(x);
  const NormalTail<V> tail(size * 1.41421356F);
  const V far = 1.0F - 2.0F * tail.bell * tail.ratio;
  // That form cancels near zero, where the Taylor series takes over.
  const V square = x * x;
  V series = square * (-1.0F / 1320) + 1.0F / 216;
  series = series * square - 1.0F / 42;
  series = series * square + 1.0F / 10;
  series = series * square - 1.0F / 3;
  const V near = (series * square * x + x) * 1.12837917F;
  return select(size < 0.5F, near, select(x < 0.0F, -far, far));
}

template <class V>
CONVOY_KERNEL V gelu(V x) {
  const NormalTail<V> tail(magnitude(x));
  const V below = tail.bell * tail.ratio;
  return x * select(x < 0.0F, below, 1.0F - below);
}

template <class V>
CONVOY_KERNEL V gelu_slope(V x) {
  const V size = magnitude(x);
  const NormalTail<V> tail(size);
  const V below = tail.bell * (tail.ratio - size * 0.398942280F);
  return select(x < 0.0F, below, 1.0F - below);
}

/// The logistic function of `bits` * ln 2, in a form that neither overflows nor cancels.
template <class V>
struct Logistic {
  CONVOY_KERNEL explicit Logistic(V bits) {
    const V odds = exp2(-magnitude(bits));
    const V high = 1.0F / (odds + 1.0F);
    const V low = odds * high;
    value = select(bits < 0.0F, low, high);
    slope = low * high;
  }

  V value;
  V slope;
};

template <class V>
CONVOY_KERNEL V silu(V x) {
  return x * Logistic<V>(x * log2_of_e).value;
}

template <class V>
CONVOY_KERNEL V silu_slope(V x) {
  const Logistic<V> gate(x * log2_of_e);
  return gate.value + x * gate.slope;
}

// GELU's tanh form is x * sigmoid(linear * x + cubic * x^3), since 1 + tanh(u) = 2 sigmoid(2 u).
constexpr float gelu_linear = 1.59576912F;
constexpr float gelu_cubic = 0.0713548163F;

template <class V>
CONVOY_KERNEL Logistic<V> gelu_tanh_gate(V x) {
  return Logistic<V>((x * x * (gelu_cubic * log2_of_e) + gelu_linear * log2_of_e) * x);
}

template <class V>
CONVOY_KERNEL V gelu_tanh(V x) {
  return x * gelu_tanh_gate(x).value;
}

template <class V>
CONVOY_KERNEL V gelu_tanh_slope(V x) {
  const Logistic<V> gate = gelu_tanh_gate(x);
  return gate.value + gate.slope * x * (x * x * (3 * gelu_cubic) + gelu_linear);
}

}  // namespace convoy::kernels
