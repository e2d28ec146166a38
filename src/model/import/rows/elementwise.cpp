// Arithmetic, comparisons and logic on single elements.
#include <cfloat>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "pointwise.h"

namespace convoy::aten {
namespace {

Row binary_row(std::string op, const OpPtr& function) {
  return {std::move(op), [function](const Call& c) {
            return map(function, {c.tensor("self"), c.tensor("other")}, c.result_scalar());
          }};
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
  const Tensor exponent =
      to(c.tensor("exponent"), std::max(c.result_scalar(), c.tensor("exponent").scalar()));
  if (base.is_constant() && exponent.is_constant()) return power_of_constants(base, exponent);
  if (exponent.is_constant() && exponent.rank() == 0) return pow(base, exponent.values()[0]);
  const Tensor x = widened(to(base, Scalar::real));
  const Tensor y = widened(to(exponent, Scalar::real));
  const bool is_positive_number = x.is_constant() && x.rank() == 0 && x.values()[0] > 0;
  const Tensor power = is_positive_number ? exp(y * log(x)) : power_of_tensors(x, y);
  return c.result_scalar() == Scalar::real ? power : nearest_whole(power);
}

Tensor clamped_by_arguments(const Tensor& x, const Call& c) {
  const Tensor low = c.has("min") ? c.tensor("min") : -HUGE_VAL;
  const Tensor high = c.has("max") ? c.tensor("max") : HUGE_VAL;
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
  const Tensor capped = where(equal(x, HUGE_VAL), c.real("posinf", FLT_MAX), x);
  return where(is_nan(x), c.real("nan", 0),
               where(equal(x, -HUGE_VAL), c.real("neginf", -FLT_MAX), capped));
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
      pointwise("copysign",
                [](T a, T b) { return where(either(b < 0, 1 / b < 0), -abs(a), abs(a)); }),
      pointwise("heaviside",
                [](T x, C c) { return where(equal(x, 0), c.tensor("values"), x > 0); }),
      pointwise("fmax", [](T a, T b) { return where(either(a >= b, is_nan(b)), a, b); }),
      pointwise("fmin", [](T a, T b) { return where(either(a <= b, is_nan(b)), a, b); }),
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

Row unary_row(std::string op, const OpPtr& function) {
  return {std::move(op), [function](const Call& c) {
            return map(function, {c.tensor("self")}, c.result_scalar());
          }};
}

float float_argument(const Call& c, const char* name, double fallback) {
  return static_cast<float>(c.real(name, fallback));
}

Rows elementwise_rows() {
  Rows rows = activation_rows();
  append(rows, arithmetic_rows());
  append(rows, function_rows());
  append(rows, logic_rows());
  return with_aliases(rows, {{"subtract", "sub"},
                             {"multiply", "mul"},
                             {"divide", "div"},
                             {"true_divide", "div"},
                             {"negative", "neg"},
                             {"absolute", "abs"},
                             {"sgn", "sign"},
                             {"float_power", "pow"},
                             {"arcsinh", "asinh"},
                             {"arctanh", "atanh"},
                             {"special_gammaln", "lgamma"},
                             {"special_xlogy", "xlogy"},
                             {"clip", "clamp"},
                             {"clamp_min", "clamp"},
                             {"clamp_max", "clamp"},
                             {"arctan", "atan"},
                             {"arctan2", "atan2"},
                             {"arcsin", "asin"},
                             {"arccos", "acos"},
                             {"special_expit", "sigmoid"},
                             {"special_erf", "erf"},
                             {"special_expm1", "expm1"},
                             {"special_logit", "logit"},
                             {"greater", "gt"},
                             {"greater_equal", "ge"},
                             {"less", "lt"},
                             {"less_equal", "le"},
                             {"not_equal", "ne"}});
}

}  // namespace convoy::aten
