// The elementary functions. V is a float or a SIMD vector. Each function has one form for every
// vector width and engine, so that a loop's body and its tail agree, and no math library decides a
// bit. Custom layers call them too, so they take any argument unless they say otherwise.
#pragma once

#include "convoy/kernels/kernel.h"

/// Goes before a short loop of known length, whose indices must become constants.
#if defined(__CUDA_ARCH__)
#define CONVOY_UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define CONVOY_UNROLLED
#else
#define CONVOY_UNROLLED _Pragma("GCC unroll 8")
#endif

namespace convoy::kernels {

/// An int32_t for each element of V.
template <class V>
using IntegersOf = std::conditional_t<width<V> == 1, int32_t, decltype(V{} < V{})>;

/// Adding this to a number below 2^22 in size rounds it to an integer, which then lies in the
/// lowest bits of the sum.
constexpr float rounding_bias = 0x1.8p23F;

/// 1 where the comparison holds, and otherwise 0. For one float, a selection would be a branch.
template <class V, class Mask>
CONVOY_KERNEL V one_if(Mask condition) {
  if constexpr (width<V> == 1) {
    return static_cast<float>(condition);
  } else {
    return select(condition, splat<V>(1), V{});
  }
}

template <class V>
CONVOY_KERNEL V larger(V a, V b) {
  return select(a > b, a, b);
}

template <class V>
CONVOY_KERNEL V smaller(V a, V b) {
  return select(a < b, a, b);
}

template <class V>
CONVOY_KERNEL V magnitude(V x) {
  return select(x < 0.0F, -x, x);
}

/// NaN stays NaN.
template <class V>
CONVOY_KERNEL V clamp(V x, float low, float high) {
  return smaller(splat<V>(high), larger(splat<V>(low), x));
}

/// The nearest integer. Ties go to the even one.
template <class V>
CONVOY_KERNEL V rint(V x) {
  const V bias = select(x < 0.0F, splat<V>(-0x1p23F), splat<V>(0x1p23F));
  return select(magnitude(x) < 0x1p23F, (x + bias) - bias, x);
}

CONVOY_KERNEL int64_t round_down(float x) {
  const auto whole = static_cast<int64_t>(x);
  return static_cast<float>(whole) > x ? whole - 1 : whole;
}

/// Within 3e-7 relative error. Gives 0 below -87 and exp(88) above 88. NaN stays NaN.
template <class V>
CONVOY_KERNEL V exp(V x) {
  const V clamped = select(x < -87.0F, splat<V>(-87), select(x > 88.0F, splat<V>(88), x));
  // x = n ln 2 + r with |r| <= ln 2 / 2. ln 2 comes in two parts, so that the first product is
  // exact.
  const V n = (clamped * 1.44269504F + rounding_bias) - rounding_bias;
  const V r = (clamped - n * 0.693359375F) + n * 2.12194440e-4F;
  V series = r * (1.0F / 5040) + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = (series * r * r + r) + 1.0F;
  return select(x < -87.0F, V{}, series * power_of_two(n));
}

/// Within 1e-6 relative error.
template <class V>
CONVOY_KERNEL V tanh(V x) {
  const V size = magnitude(x);
  const V far = 1.0F - 2.0F / (exp(size + size) + 1.0F);
  // That form cancels near zero, where the Taylor series takes over.
  const V square = x * x;
  V series = square * (-1382.0F / 155925) + 62.0F / 2835;
  series = series * square - 17.0F / 315;
  series = series * square + 2.0F / 15;
  series = series * square - 1.0F / 3;
  return select(size < 0.3F, series * square * x + x, select(x < 0.0F, -far, far));
}

template <class V>
CONVOY_KERNEL V sigmoid(V x) {
  return 1.0F / (1.0F + exp(-x));
}

/// log(1 + x) for x from -0.3 to 1, within 3e-7 relative error: the series of 2 atanh(x / (2 + x)).
template <class V>
CONVOY_KERNEL V log1p(V x) {
  const V s = x / (2.0F + x);
  const V square = s * s;
  V series = splat<V>(1.0F / 15);
  for (int odd = 13; odd > 0; odd -= 2) series = series * square + 1.0F / static_cast<float>(odd);
  return 2.0F * s * series;
}

/// The natural logarithm, within 3e-7 relative error. A denormal number counts as zero.
template <class V>
CONVOY_KERNEL V log(V x) {
  // x = 2^n m, with m in [0.75, 1.5).
  const auto bits = __builtin_bit_cast(IntegersOf<V>, x) & 0x7fffffff;
  const IntegersOf<V> n = (bits - 0x3f400000) >> 23;
  const V m = __builtin_bit_cast(V, bits - n * (1 << 23));
  const V exponent = __builtin_bit_cast(V, n + 0x4b400000) - rounding_bias;
  const V y = exponent * 0.693359375F + (log1p(m - 1.0F) - exponent * 2.12194440e-4F);
  const V edge = select(x < 0.0F, splat<V>(NAN), splat<V>(-INFINITY));
  return select(x < 0x1p-126F, edge, select(x < INFINITY, y, x));
}

template <class V = float>
struct SinCos {
  V sine;
  V cosine;
};

/// For an angle of some quarter turns and `x` radians, with |x| up to pi / 4. `biased_quarters` is
/// the number of quarter turns plus rounding_bias.
template <class V>
CONVOY_KERNEL SinCos<V> sincos_reduced(V biased_quarters, V x) {
  const V xx = x * x;
  const V odd = ((xx * (1.0F / 362880) - 1.0F / 5040) * xx + 1.0F / 120) * xx - 1.0F / 6;
  const V even = ((xx * (1.0F / 40320) - 1.0F / 720) * xx + 1.0F / 24) * xx - 0.5F;
  const V sine = odd * xx * x + x;
  const V cosine = even * xx + 1.0F;

  const auto quarters = __builtin_bit_cast(IntegersOf<V>, biased_quarters);
  const V up = select((quarters & 1) == 0, sine, cosine);
  const V right = select((quarters & 1) == 0, cosine, -sine);
  return {select((quarters & 2) == 0, up, -up), select((quarters & 2) == 0, right, -right)};
}

/// Within 2e-7 for |radians| up to 10,000. Beyond, the error is up to the spacing of floats there.
template <class V>
CONVOY_KERNEL SinCos<V> sincos(V radians) {
  const V biased = radians * 0.636619772F + rounding_bias;
  const V quarters = biased - rounding_bias;
  // pi / 2 comes in three parts, so that the first two products are exact.
  const V rest =
      ((radians - quarters * 0x1.92p0F) - quarters * 0x1.fb4p-12F) - quarters * 7.54979013e-8F;
  return sincos_reduced(biased, clamp(rest, -1, 1));  // only a vast angle needs the clamp
}

/// Within 2e-7 for up to two turns either way, and exact at multiples of 90 degrees.
template <class V>
CONVOY_KERNEL SinCos<V> sincos_degrees(V degrees) {
  const V biased = degrees / 90.0F + rounding_bias;
  return sincos_reduced(biased, (degrees - 90.0F * (biased - rounding_bias)) * 0.0174532925F);
}

}  // namespace convoy::kernels
