#include <bit>
#include <cmath>
#include <limits>

#include "convoy/engine/cpu_kernel.h"
#include "convoy/layer.h"
#include "support/catch.h"

namespace {

using Pair = convoy::numbers::Number<float, 2>;
using FourPairs = convoy::numbers::Number<convoy::cpu::Floats<4>::Vector, 2>;
constexpr float infinity = std::numeric_limits<float>::infinity();

// The same calls for doubles, as the reference.
using std::abs, std::cos, std::exp, std::log, std::max, std::min, std::sin, std::sqrt, std::tanh;
double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}
double select(bool condition, double a, double b) {
  return condition ? a : b;
}

template <class Formula>
Pair result_of(Formula formula, float a, float b = 0) {
  return formula(Pair::argument(a, 0), Pair::argument(b, 1));
}

/// Against doubles and their finite differences, and bit for bit against vectors.
template <class Formula>
void check_formula(Formula formula) {
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  const auto is_near = [](double found, double wanted) {
    return abs(found - wanted) < 1e-5 * (1 + abs(wanted));
  };
  for (const float a : {-7.3F, -1.9F, -0.2F, 0.1F, 0.9F, 2.6F, 4.4F}) {
    for (const float b : {-2.1F, -0.7F, 0.3F, 1.6F}) {
      CAPTURE(a, b);
      const Pair y = result_of(formula, a, b);
      const auto at = [&](double da, double db) { return formula(a + da, b + db); };
      constexpr double step = 1e-6;
      CHECK(is_near(value_of(y), at(0, 0)));
      CHECK(is_near(slope_of(y, 0), (at(step, 0) - at(-step, 0)) / (2 * step)));
      CHECK(is_near(slope_of(y, 1), (at(0, step) - at(0, -step)) / (2 * step)));

      using V = convoy::cpu::Floats<4>::Vector;
      const FourPairs wide =
          formula(FourPairs::argument(V{1, 2, a, 3}, 0), FourPairs::argument(V{4, 3, b, 1}, 1));
      CHECK(bits(value_of(wide)[2]) == bits(value_of(y)));
      for (const int i : {0, 1}) CHECK(bits(slope_of(wide, i)[2]) == bits(slope_of(y, i)));
    }
  }
}

}  // namespace

TEST_CASE("each operation of a functor's numbers has the right value and slopes") {
  check_formula([](auto a, auto b) { return -a * b + a / b - 2 * b + 0.5; });
  check_formula([](auto a, auto b) {
    a += b;
    a *= a;
    a -= 3;
    a /= b;
    return a;
  });
  check_formula([](auto a, auto b) { return sqrt(abs(a * b)); });
  check_formula([](auto a, auto b) { return exp(a - b) + log(a * a + b * b); });
  check_formula([](auto a, auto b) { return tanh(a * b) + sigmoid(a + b); });
  check_formula([](auto a, auto b) { return sin(a * b) + b * cos(a); });
  check_formula([](auto a, auto b) { return min(a, b) + 3 * max(a * a, b); });
  check_formula([](auto a, auto b) { return select(a < b, a, b * b) + select(a >= 0, 1, a * b); });
  check_formula([](auto a, auto b) { return select(a > b, a, 2) * select(a <= 1, b, -b); });
  check_formula([](auto a, auto b) { return select(a == b, 7, a) * select(a != b, b, 7); });
}

TEST_CASE("detach and round pass no gradient, and so make a straight-through estimator") {
  const auto quantise = [](Pair x, Pair /*unused*/) { return x + detach(round(x) - x); };
  CHECK(value_of(result_of(quantise, 2.75F)) == 3);
  CHECK(slope_of(result_of(quantise, 2.75F), 0) == 1);
  for (const float x : {-2.5F, -0.5F, 0.49999997F, 1.5F, 8388607.5F, -8388609.0F, 1e30F}) {
    const Pair y = round(Pair::argument(x, 0));
    CHECK(value_of(y) == std::nearbyint(x));
    CHECK(slope_of(y, 0) == 0);
  }
}

TEST_CASE("an infinite slope spoils neither another argument's nor the other side of a select") {
  const Pair sum = result_of([](Pair a, Pair b) { return sqrt(a) + b; }, 0, 1);
  CHECK(slope_of(sum, 0) == infinity);
  CHECK(slope_of(sum, 1) == 1);
  const Pair guarded = result_of([](Pair a, Pair b) { return select(a > 0, log(a), b); }, -1, 2);
  CHECK((value_of(guarded) == 2 && slope_of(guarded, 0) == 0 && slope_of(guarded, 1) == 1));
}

TEST_CASE("log, sin and cos are as accurate as they say, and keep their edges") {
  double worst_log = 0;
  double worst_wave = 0;
  for (int i = -100000; i <= 100000; ++i) {
    const float angle = static_cast<float>(i) * 0.0999F;
    worst_wave = max({worst_wave, abs(value_of(sin(Pair(angle))) - sin(double{angle})),
                      abs(value_of(cos(Pair(angle))) - cos(double{angle}))});
    for (const double power : {i * 87e-5, i * 1e-5}) {
      const auto x = static_cast<float>(exp(power));
      if (x != 1) worst_log = max(worst_log, abs(value_of(log(Pair(x))) / log(double{x}) - 1));
    }
  }
  CHECK(worst_log < 3e-7);
  CHECK(worst_wave < 2e-7);
  CHECK(value_of(log(Pair(0))) == -infinity);
  CHECK(value_of(log(Pair(infinity))) == infinity);
  CHECK(abs(value_of(sin(Pair(1e30F)))) <= 1);
  for (const Pair y : {log(Pair(-1)), log(Pair(NAN)), sin(Pair(NAN)), cos(Pair(infinity)),
                       abs(Pair(NAN)), max(Pair(NAN), 0), round(Pair(NAN))}) {
    CHECK(std::isnan(value_of(y)));
  }
}
