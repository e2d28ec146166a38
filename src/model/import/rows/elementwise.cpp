// Functions of single elements: activations, arithmetic, elementary functions and logic.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "import/composed.h"

namespace convoy::aten {
namespace {

using std::numbers::pi;

/// The row of an op whose tensors are `self`, and perhaps `other`. `function` takes those, and then
/// the Call if it needs more. Its result is converted to the kind that PyTorch gives.
template <class Function>
Row pointwise(std::string op, Function function) {
  const auto compute = [function](const Call& c) {
    const Tensor x = c.tensor("self");
    if constexpr (std::is_invocable_v<Function, Tensor>) {
      return function(x);
    } else if constexpr (std::is_invocable_v<Function, Tensor, Call>) {
      return function(x, c);
    } else if constexpr (std::is_invocable_v<Function, Tensor, Tensor>) {
      return function(x, c.tensor("other"));
    } else {
      return function(x, c.tensor("other"), c);
    }
  };
  return {std::move(op), [compute](const Call& c) { return to(compute(c), c.result_scalar()); }};
}

/// The row of an op that convoy has as it is.
Row unary_row(std::string op, const OpPtr& function) {
  return {std::move(op), [function](const Call& c) {
            return map(function, {c.tensor("self")}, c.result_scalar());
          }};
}

Row binary_row(std::string op, const OpPtr& function) {
  return {std::move(op), [function](const Call& c) {
            return map(function, {c.tensor("self"), c.tensor("other")}, c.result_scalar());
          }};
}

float float_argument(const Call& c, const char* name, double fallback) {
  return static_cast<float>(c.real(name, fallback));
}

// Activations.

Tensor exponential_linear(const Tensor& x, double alpha, double input_scale) {
  if (input_scale == 1) return map(ops::elu(static_cast<float>(alpha)), {x});
  return where(x > 0, x, map(ops::expm1(), {x * input_scale}) * alpha);
}

Tensor scaled_elu(const Tensor& x, const Call& c) {
  return scaled(exponential_linear(x, c.real("alpha", 1), c.real("input_scale", 1)),
                c.real("scale", 1));
}

Tensor parametric_relu(const Tensor& x, const Call& c) {
  Shape slopes(x.rank(), 1);
  if (x.rank() > 1) slopes[1] = -1;
  return map(ops::prelu(), {x, reshape(c.tensor("weight"), slopes)});
}

Tensor randomised_relu(const Tensor& x, const Call& c) {
  if (c.flag("training", false)) {
    throw InputError("random slopes are not supported; use LeakyReLU or PReLU");
  }
  const double slope = (c.real("lower", 1.0 / 8) + c.real("upper", 1.0 / 3)) / 2;
  return map(ops::leaky_relu(static_cast<float>(slope)), {x});
}

Tensor gated_linear(const Tensor& x, const Call& c) {
  const int64_t axis = c.integer("dim", -1);
  const int64_t half = x.size(axis) / 2;
  return slice(x, axis, {0, half}) * map(ops::sigmoid(), {slice(x, axis, {half, 2 * half})});
}

Tensor softplus_with_threshold(const Tensor& x, const Call& c) {
  // From here on, softplus(x) rounds to x.
  constexpr double linear_from = 20;
  const double beta = c.real("beta", 1);
  const double threshold = c.real("threshold", linear_from);
  const Tensor steep = scaled(x, beta);
  const Tensor y = scaled(softplus(steep), 1 / beta);
  return threshold < linear_from ? where(steep > threshold, x, y) : y;
}

Tensor softly_shrunk(const Tensor& x, const Call& c) {
  const float limit = float_argument(c, "lambd", 0.5);
  return x - map(ops::clamp(-limit, limit), {x});
}

Rows activation_rows() {
  using T = const Tensor&;
  using C = const Call&;
  return {
      unary_row("relu", ops::relu()),
      unary_row("relu6", ops::hardtanh(0, 6)),
      unary_row("sigmoid", ops::sigmoid()),
      unary_row("tanh", ops::tanh()),
      unary_row("silu", ops::silu()),
      unary_row("mish", ops::mish()),
      unary_row("hardsigmoid", ops::hardsigmoid()),
      unary_row("hardswish", ops::hardswish()),
      pointwise("hardtanh",
                [](T x, C c) {
                  return map(ops::hardtanh(float_argument(c, "min_val", -1),
                                           float_argument(c, "max_val", 1)),
                             {x});
                }),
      pointwise("leaky_relu",
                [](T x, C c) {
                  return map(ops::leaky_relu(float_argument(c, "negative_slope", 0.01)), {x});
                }),
      pointwise(
          "gelu",
          [](T x, C c) { return map(ops::gelu(c.text("approximate", "none") == "tanh"), {x}); }),
      pointwise("elu", scaled_elu),
      pointwise(
          "selu",
          [](T x) { return exponential_linear(x, 1.6732632423543773, 1) * 1.0507009873554805; }),
      pointwise("celu",
                [](T x, C c) {
                  return exponential_linear(x, c.real("alpha", 1), 1 / c.real("alpha", 1));
                }),
      pointwise("prelu", parametric_relu),
      pointwise("rrelu", randomised_relu),
      pointwise("glu", gated_linear),
      pointwise("softplus", softplus_with_threshold),
      pointwise("log_sigmoid", [](T x) { return -softplus(-x); }),
      pointwise("softshrink", softly_shrunk),
      pointwise("hardshrink", [](T x, C c) { return where(abs(x) <= c.real("lambd", 0.5), 0, x); }),
      pointwise("threshold",
                [](T x, C c) { return where(x <= c.tensor("threshold"), c.tensor("value"), x); }),
  };
}

// Arithmetic.

Tensor truncated(const Tensor& x) {
  return map(ops::trunc(), {x}, x.scalar());
}

Tensor is_odd_number(const Tensor& x) {
  return not_equal(floor(x * 0.5) * 2, x);
}

Tensor rounded_to_decimals(const Tensor& x, const Call& c) {
  const double power = std::pow(10, c.real("decimals", 0));
  const Tensor y = nearest_whole(scaled(widened(x), power));
  return power == 1 ? y : y / power;
}

/// A quotient that is about to be rounded. It keeps the kind of integers, so that those fold
/// exactly.
Tensor exact_quotient(const Tensor& a, const Tensor& b) {
  return map(ops::in_fp32(ops::divide()), {a, b},
             std::max({a.scalar(), b.scalar(), Scalar::integer}));
}

Tensor quotient_by_mode(const Tensor& a, const Tensor& b, const Call& c) {
  if (!c.has("rounding_mode")) return a / b;
  const Tensor quotient = exact_quotient(a, b);
  return c.text("rounding_mode") == "floor" ? floor(quotient) : truncated(quotient);
}

/// a - b * quotient, where the quotient is whole.
Tensor rest_of_division(const Tensor& a, const Tensor& b, const Tensor& quotient) {
  return widened(a) - widened(b) * detach(quotient);
}

Tensor sign_of(const Tensor& x) {
  return to(x > 0, Scalar::real) - (x < 0);
}

Tensor power_of_constants(const Tensor& base, const Tensor& exponent) {
  const Shape shape = broadcast_shape({base, exponent});
  std::vector<double> powers = expand(base, shape).values();
  std::ranges::transform(powers, expand(exponent, shape).values(), powers.begin(),
                         [](double a, double b) { return std::pow(a, b); });
  return {shape, std::move(powers), std::max(base.scalar(), exponent.scalar())};
}

Tensor power_of_tensors(const Tensor& base, const Tensor& exponent) {
  const Tensor is_zero = equal(base, 0);
  const Tensor size = exp(log(where(is_zero, 1, abs(base))) * exponent);
  const Tensor sign =
      where(equal(floor(exponent), exponent), where(is_odd_number(exponent), -1, 1), NAN);
  const Tensor of_zero =
      where(exponent > 0, base * equal(exponent, 1), where(exponent < 0, INFINITY, 1));
  return where(is_zero, of_zero, size * where(base < 0, sign, 1));
}

Tensor power_as_asked(const Tensor& base, const Call& c) {
  const Tensor exponent = c.tensor("exponent");
  if (base.is_constant() && exponent.is_constant()) return power_of_constants(base, exponent);
  if (exponent.is_constant() && exponent.rank() == 0) return pow(base, exponent.values()[0]);
  const Tensor x = widened(to(base, Scalar::real));
  const Tensor y = widened(to(exponent, Scalar::real));
  const bool is_positive_number = x.is_constant() && x.rank() == 0 && x.values()[0] > 0;
  const Tensor power = is_positive_number ? exp(y * log(x)) : power_of_tensors(x, y);
  return c.result_scalar() == Scalar::real ? power : nearest_whole(power);
}

Tensor clamped_by_arguments(const Tensor& x, const Call& c) {
  const Tensor low = c.has("min") ? c.tensor("min") : -INFINITY;
  const Tensor high = c.has("max") ? c.tensor("max") : INFINITY;
  if (low.is_constant() && high.is_constant() && low.rank() + high.rank() == 0) {
    return map(
        ops::clamp(static_cast<float>(low.values()[0]), static_cast<float>(high.values()[0])), {x},
        c.result_scalar());
  }
  const Tensor raised = c.has("min") ? where(x < low, low, x) : x;
  return c.has("max") ? where(raised > high, high, raised) : raised;
}

Tensor interpolated_linearly(const Tensor& start, const Call& c) {
  const Tensor weight = c.tensor("weight");
  return start * (1 - weight) + c.tensor("end") * weight;
}

Tensor with_finite_values(const Tensor& x, const Call& c) {
  const Tensor capped = where(equal(x, INFINITY), c.real("posinf", FLT_MAX), x);
  return where(is_nan(x), c.real("nan", 0),
               where(equal(x, -INFINITY), c.real("neginf", -FLT_MAX), capped));
}

Rows arithmetic_rows() {
  using T = const Tensor&;
  using C = const Call&;
  return {
      pointwise("add", [](T a, T b, C c) { return a + scaled(b, c.real("alpha", 1)); }),
      pointwise("sub", [](T a, T b, C c) { return a - scaled(b, c.real("alpha", 1)); }),
      pointwise("rsub", [](T a, T b, C c) { return b - scaled(a, c.real("alpha", 1)); }),
      pointwise("mul", [](T a, T b) { return a * b; }),
      pointwise("div", quotient_by_mode),
      pointwise("floor_divide", [](T a, T b) { return floor(exact_quotient(a, b)); }),
      pointwise("remainder",
                [](T a, T b) { return rest_of_division(a, b, floor(exact_quotient(a, b))); }),
      pointwise("fmod",
                [](T a, T b) { return rest_of_division(a, b, truncated(exact_quotient(a, b))); }),
      pointwise("addcmul",
                [](T x, C c) {
                  return x + scaled(c.tensor("tensor1"), c.real("value", 1)) * c.tensor("tensor2");
                }),
      pointwise("addcdiv",
                [](T x, C c) {
                  return x + scaled(c.tensor("tensor1"), c.real("value", 1)) / c.tensor("tensor2");
                }),
      pointwise("lerp", interpolated_linearly),
      pointwise("pow", power_as_asked),
      pointwise("clamp", clamped_by_arguments),
      pointwise("sign", sign_of),
      pointwise("ceil", [](T x) { return -floor(-x); }),
      pointwise("round", rounded_to_decimals),
      pointwise("frac", [](T x) { return x - detach(truncated(x)); }),
      pointwise("nan_to_num", with_finite_values),
      unary_row("floor", ops::floor()),
      unary_row("trunc", ops::trunc()),
      unary_row("neg", ops::negate()),
      unary_row("abs", ops::abs()),
      unary_row("square", ops::in_fp32(ops::pow(2))),
      unary_row("sqrt", ops::sqrt()),
      unary_row("rsqrt", ops::in_fp32(ops::rsqrt())),
      unary_row("reciprocal", ops::in_fp32(ops::reciprocal())),
      binary_row("maximum", ops::maximum()),
      binary_row("minimum", ops::minimum()),
  };
}

// Elementary functions.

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
  const float eps = float_argument(c, "eps", -INFINITY);
  const Tensor p = map(ops::in_fp32(ops::clamp(eps, 1 - eps)), {x});
  return log(p / (1 - p));
}

Tensor normalised_sinc(const Tensor& x) {
  const Tensor angle = widened(where(equal(x, 0), 1, x)) * pi;
  return where(equal(x, 0), 1, map(ops::sin(), {angle}) / angle);
}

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
      pointwise("exp2", [](T x) { return exp(widened(x) * ln2); }),
      pointwise("log", log),
      pointwise("log2", [](T x) { return log(x) / ln2; }),
      pointwise("log10", [](T x) { return log(x) / std::numbers::ln10; }),
      pointwise("logit", log_odds),
      pointwise("xlogy", xlogy),
      pointwise("logaddexp", logaddexp),
      pointwise("hypot", [](T a, T b) { return sqrt(pow(a, 2) + pow(b, 2)); }),
      pointwise("tan",
                [](T x) { return map(ops::sin(), {widened(x)}) / map(ops::cos(), {widened(x)}); }),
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

// Comparisons and logic.

/// Adds a logical op, and its bitwise twins, which take only booleans.
void add_logic_rows(Rows& rows, const std::string& name,
                    Tensor (*function)(const Tensor&, const Tensor&)) {
  const auto logical = [function](const Call& c) {
    const Tensor other = c.has("other") ? c.tensor("other") : 0;
    if (c.result_scalar() != Scalar::boolean && !c.node().op.starts_with("logical")) {
      throw InputError("bitwise ops take only booleans here; convert the operands with .bool()");
    }
    return to(function(to(c.tensor("self"), Scalar::boolean), to(other, Scalar::boolean)),
              c.result_scalar());
  };
  rows.push_back({"logical_" + name, logical});
  rows.push_back({"bitwise_" + name, logical});
  if (name != "not") rows.push_back({"__" + name + "__", logical});
}

Tensor chosen_by_condition(const Call& c) {
  if (!c.has("self")) {
    throw InputError("its shape depends on the data; use torch.where(condition, a, b)");
  }
  return to(where(c.tensor("condition"), c.tensor("self"), c.tensor("other")), c.result_scalar());
}

Tensor are_close(const Tensor& a, const Tensor& b, const Call& c) {
  const Tensor gap = abs(widened(a) - widened(b));
  const Tensor allowed = abs(widened(b)) * c.real("rtol", 1e-5) + c.real("atol", 1e-8);
  const Tensor close = either(equal(a, b), both(gap <= allowed, gap < INFINITY));
  return c.flag("equal_nan", false) ? either(close, both(is_nan(a), is_nan(b))) : close;
}

Rows logic_rows() {
  using T = const Tensor&;
  Rows rows{
      pointwise("eq", equal),
      pointwise("ne", not_equal),
      pointwise("lt", [](T a, T b) { return a < b; }),
      pointwise("le", [](T a, T b) { return a <= b; }),
      pointwise("gt", [](T a, T b) { return a > b; }),
      pointwise("ge", [](T a, T b) { return a >= b; }),
      pointwise("isnan", is_nan),
      pointwise("isinf", [](T x) { return equal(abs(x), INFINITY); }),
      pointwise("isfinite", [](T x) { return abs(x) < INFINITY; }),
      pointwise("isclose", are_close),
      {"where", chosen_by_condition},
  };
  add_logic_rows(rows, "and", both);
  add_logic_rows(rows, "or", either);
  add_logic_rows(rows, "xor", not_equal);
  add_logic_rows(rows, "not", equal);
  return rows;
}

}  // namespace

Tensor nearest_whole(const Tensor& x) {
  const Tensor below = floor(x);
  const Tensor rest = x - below;
  return below + either(rest > 0.5, both(equal(rest, 0.5), is_odd_number(below)));
}

Rows elementwise_rows() {
  Rows rows = activation_rows();
  append(rows, arithmetic_rows());
  append(rows, function_rows());
  append(rows, logic_rows());
  return with_aliases(
      rows, {{"subtract", "sub"},    {"multiply", "mul"},        {"divide", "div"},
             {"true_divide", "div"}, {"negative", "neg"},        {"absolute", "abs"},
             {"sgn", "sign"},        {"clip", "clamp"},          {"clamp_min", "clamp"},
             {"clamp_max", "clamp"}, {"arctan", "atan"},         {"arctan2", "atan2"},
             {"arcsin", "asin"},     {"arccos", "acos"},         {"special_expit", "sigmoid"},
             {"special_erf", "erf"}, {"special_expm1", "expm1"}, {"special_logit", "logit"},
             {"greater", "gt"},      {"greater_equal", "ge"},    {"less", "lt"},
             {"less_equal", "le"},   {"not_equal", "ne"}});
}

}  // namespace convoy::aten
