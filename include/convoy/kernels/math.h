// One exp and one tanh for every vector width, so that a loop's body and its tail agree.
#pragma once

#include "convoy/kernels/kernel.h"

namespace convoy::kernels {

/// Within 3e-7 relative error. Gives 0 below -87 and exp(88) above 88. NaN stays NaN.
template <class V>
CONVOY_KERNEL V exp(V x) {
  const V clamped = select(x < -87.0F, splat<V>(-87), select(x > 88.0F, splat<V>(88), x));
  // x = n ln 2 + r with |r| <= ln 2 / 2. ln 2 comes in two parts, so that the first product is
  // exact.
  constexpr float rounder = 0x1.8p23F;
  const V n = (clamped * 1.44269504F + rounder) - rounder;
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
  const V size = select(x < 0.0F, -x, x);
  const V far = 1.0F - 2.0F / (exp(size + size) + 1.0F);
  // That form cancels near zero, where the Taylor series takes over.
  const V square = x * x;
  V series = square * (-1382.0F / 155925) + 62.0F / 2835;
  series = series * square - 17.0F / 315;
  series = series * square + 2.0F / 15;
  series = series * square - 1.0F / 3;
  return select(size < 0.3F, series * square * x + x, select(x < 0.0F, -far, far));
}

}  // namespace convoy::kernels
