// Exponentials, logarithms, trigonometry and special functions.
#include <cmath>
#include <numbers>

#include "pointwise.h"

namespace convoy::aten {
namespace {

using std::numbers::pi;

/// atan2(y, x). A first guess is within 0.08 of the angle, and a series gives the rest. The guess
/// counts as a constant, so the gradient is that of the series, which is as exact as its value.
Tensor angle_of(const Tensor& rise, const Tensor& run) {
  const Tensor is_origin = both(equal(rise, 0), equal(run, 0));
  const OpPtr finite = ops::in_fp32(ops::clamp(-1e30F, 1e30F));
  const Tensor x = map(finite, {where(is_origin, 1, run)});
  const Tensor y = map(finite, {where(is_origin, 0, rise)});
  const Tensor guess = detach((1 - x / (abs(x) + abs(y))) * where(y < 0, -pi / 2, pi / 2));
  const Tensor cosine = map(ops::cos(), {guess});
  const Tensor sine = map(ops::sin(), {guess});
  const Tensor t = (y * cosine - x * sine) / (x * cosine + y * sine);
  const Tensor square = t * t;
  return guess + t * (1 - square * (1.0 / 3 - square * (1.0 / 5 - square * (1.0 / 7))));
}

/// The other leg of a right triangle whose hypotenuse is 1.
Tensor other_leg(const Tensor& x) {
  return sqrt((1 - widened(x)) * (1 + widened(x)));
}

Tensor log_of_one_plus(const Tensor& x) {
  return map(ops::log1p(), {x});
}

Tensor inverse_sinh(const Tensor& x) {
  // Unlike abs(), this factor keeps the slope at zero.
  const Tensor sign = where(x < 0, -1, 1);
  const Tensor size = widened(x * sign);
  return log_of_one_plus(size + size * (size / (1 + sqrt(1 + size * size)))) * sign;
}

Tensor log_odds(const Tensor& x, const Call& c) {
  const float eps = float_argument(c, "eps", -HUGE_VAL);
  const Tensor p = map(ops::in_fp32(ops::clamp(eps, 1 - eps)), {x});
  return log(p / (1 - p));
}

Tensor tangent_of(const Tensor& x) {
  return map(ops::in_fp32(ops::sin()), {x}) / map(ops::in_fp32(ops::cos()), {x});
}

Tensor normalised_sinc(const Tensor& x) {
  const Tensor angle = widened(where(equal(x, 0), 1, x)) * pi;
  return where(equal(x, 0), 1, map(ops::sin(), {angle}) / angle);
}

// The gamma function's logarithm and its slope follow Stirling's series from here on. A smaller
// argument first takes so many steps up, and a negative one is reflected.
constexpr int stirling_from = 4;

Tensor log_gamma(const Tensor& given) {
  const Tensor x = widened(to(given, Scalar::real));
  const Tensor is_negative = x < 0;
  const Tensor positive = where(is_negative, 1 - x, x);
  const Tensor is_small = positive < stirling_from;
  Tensor steps = 1;
  for (int k = 0; k < stirling_from; ++k) steps = steps * where(is_small, positive + k, 1);
  const Tensor z = where(is_small, positive + stirling_from, positive);
  const Tensor r = 1 / (z * z);
  const Tensor series = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680)))) / z;
  const Tensor y = (z - 0.5) * log(z) - z + 0.9189385332046728 + series - log(steps);
  const Tensor sine = map(ops::sin(), {where(is_negative, x - floor(x), 0.5) * pi});
  return where(is_negative, log(pi / sine) - y, y);
}

Tensor log_gamma_slope(const Tensor& given) {
  const Tensor x = widened(to(given, Scalar::real));
  const Tensor is_negative = x < 0;
  const Tensor positive = where(is_negative, 1 - x, x);
  const Tensor z = positive + stirling_from;
  const Tensor r = 1 / (z * z);
  Tensor y =
      log(z) - 0.5 / z - r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240))));
  for (int k = 0; k < stirling_from; ++k) y = y - 1 / (positive + k);
  return where(is_negative, y - pi / tangent_of(where(is_negative, x - floor(x), 0.25) * pi), y);
}

}  // namespace

Rows function_rows() {
  using T = const Tensor&;
  using std::numbers::ln2;
  return {
      unary_row("exp", ops::exp()),
      unary_row("expm1", ops::expm1()),
      unary_row("log1p", ops::log1p()),
      unary_row("sin", ops::sin()),
      unary_row("cos", ops::cos()),
      unary_row("erf", ops::erf()),
      pointwise("erfc", [](T x) { return 1 - map(ops::erf(), {widened(x)}); }),
      pointwise(
          "special_ndtr",
          [](T x) { return (1 + map(ops::erf(), {widened(x) / std::numbers::sqrt2})) * 0.5; }),
      pointwise("exp2", [](T x) { return exp(widened(x) * ln2); }),
      pointwise("log", log),
      pointwise("log2", [](T x) { return log(x) / ln2; }),
      pointwise("log10", [](T x) { return log(x) / std::numbers::ln10; }),
      pointwise("logit", log_odds),
      pointwise("xlogy", xlogy),
      pointwise("logaddexp", logaddexp),
      pointwise("hypot", [](T a, T b) { return sqrt(pow(a, 2) + pow(b, 2)); }),
      pointwise("tan", tangent_of),
      pointwise("lgamma", log_gamma),
      pointwise("digamma", log_gamma_slope),
      pointwise("sinc", normalised_sinc),
      pointwise("atan2", angle_of),
      pointwise("atan", [](T x) { return angle_of(x, 1); }),
      pointwise("asin", [](T x) { return angle_of(x, other_leg(x)); }),
      pointwise("acos", [](T x) { return angle_of(other_leg(x), x); }),
      pointwise("sinh",
                [](T x) { return (map(ops::expm1(), {x}) - map(ops::expm1(), {-x})) * 0.5; }),
      pointwise("cosh", [](T x) { return (exp(x) + exp(-x)) * 0.5; }),
      pointwise("asinh", inverse_sinh),
      pointwise("acosh",
                [](T x) {
                  const Tensor t = widened(x) - 1;
                  return log_of_one_plus(t + sqrt(t * (t + 2)));
                }),
      pointwise("atanh", [](T x) { return (log_of_one_plus(x) - log_of_one_plus(-x)) * 0.5; }),
      pointwise("deg2rad", [](T x) { return x * (pi / 180); }),
      pointwise("rad2deg", [](T x) { return x * (180 / pi); }),
  };
}

}  // namespace convoy::aten
