// The elementwise functions. One that is composed of others needs only its term.
#include <cmath>

#include "convoy/ops/elementwise.h"
#include "formula.h"

namespace convoy::ops {
namespace {

OpPtr unary_op(const char* name, Opcode opcode, FormulaOptions options = {}) {
  return formula_op(name, call(opcode, Term::input(0)), std::move(options));
}

OpPtr binary_op(const char* name, Opcode opcode, FormulaOptions options = {}) {
  return formula_op(name, call(opcode, Term::input(0), Term::input(1)), std::move(options));
}

/// The gradient passes at both ends.
Term clamped(const Term& x, float low, float high) {
  const Term capped = std::isinf(high) ? x : where(x > high, high, x);
  return std::isinf(low) ? capped : where(x < low, std::min(low, high), capped);
}

/// The gradient passes at neither end.
Term strictly_clamped(const Term& x, float low, float high) {
  return where(call(Opcode::less_equal, x, low), low,
               where(call(Opcode::less_equal, high, x), high, x));
}

Term is_near_zero(const Term& x) {
  return call(Opcode::abs, x) < 0.5F;
}

/// By repeated squaring, for a positive exponent.
Term whole_power(const Term& x, int exponent) {
  if (exponent == 1) return x;
  const Term root = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

Term power(const Term& x, float exponent) {
  constexpr float most_by_squaring = 8;
  const auto is_whole = [](float number) { return number == std::floor(number); };
  if (exponent == 0) return where(x, 1, 1);  // It reads x for its shape.
  if (std::abs(exponent) == 0.5F) return call(Opcode::sqrt, exponent < 0 ? 1 / x : x);
  if (is_whole(exponent) && std::abs(exponent) <= most_by_squaring) {
    return whole_power(exponent < 0 ? 1 / x : x, static_cast<int>(std::abs(exponent)));
  }
  // At zero the logarithm's slope is infinite, and would turn a gradient of zero into NaN.
  const Term size = is_whole(exponent) ? call(Opcode::abs, x) : x;
  const Term base = exponent > 1 ? where(x, size, 0) : size;
  const Term y = call(Opcode::exp, call(Opcode::log, base) * exponent);
  return is_whole(exponent) && !is_whole(exponent / 2) ? where(x < 0, -y, y) : y;
}

}  // namespace

OpPtr gelu(bool by_tanh) {
  return by_tanh ? unary_op("gelu_tanh", Opcode::gelu_tanh) : unary_op("gelu", Opcode::gelu);
}

OpPtr silu() {
  return unary_op("silu", Opcode::silu);
}

OpPtr softplus() {
  return unary_op("softplus", Opcode::softplus);
}

OpPtr hardswish() {
  const Term x = Term::input(0);
  return formula_op("hardswish", x * strictly_clamped(x + 3, 0, 6) / 6);
}

OpPtr hardsigmoid() {
  return formula_op("hardsigmoid", strictly_clamped(Term::input(0) + 3, 0, 6) / 6,
                    {.bounds_output = true});
}

OpPtr hardtanh(float low, float high) {
  return formula_op("hardtanh", strictly_clamped(Term::input(0), low, high),
                    {.attributes = {{"min", low}, {"max", high}}});
}

OpPtr prelu() {
  const Term x = Term::input(0);
  return formula_op("prelu", where(x > 0, x, x * Term::input(1)));
}

OpPtr elu(float alpha) {
  const Term x = Term::input(0);
  return formula_op("elu", where(x > 0, x, (call(Opcode::exp, x) - 1) * alpha),
                    {.attributes = {{"alpha", alpha}}});
}

OpPtr mish() {
  const Term x = Term::input(0);
  return formula_op("mish", x * call(Opcode::tanh, call(Opcode::softplus, x)));
}

// These four end networks and feed losses, so their results stay in fp32. Fusion takes in the casts
// around them.

OpPtr tanh() {
  return unary_op("tanh", Opcode::tanh, {.may_be_half = false, .bounds_output = true});
}

OpPtr sigmoid() {
  return unary_op("sigmoid", Opcode::sigmoid, {.may_be_half = false, .bounds_output = true});
}

OpPtr exp() {
  return unary_op("exp", Opcode::exp, {.may_be_half = false});
}

OpPtr unit_clamp() {
  return formula_op("unit_clamp", clamped(Term::input(0), 0, 1), {.may_be_half = false});
}

OpPtr negate() {
  return unary_op("negate", Opcode::negate);
}

OpPtr abs() {
  return unary_op("abs", Opcode::abs);
}

OpPtr floor() {
  return unary_op("floor", Opcode::floor);
}

OpPtr trunc() {
  const Term x = Term::input(0);
  return formula_op("trunc", where(x < 0, -call(Opcode::floor, -x), call(Opcode::floor, x)));
}

OpPtr log() {
  return unary_op("log", Opcode::log);
}

OpPtr log1p() {
  const Term x = Term::input(0);
  const Term sum = 1 + x;
  const Term lost_in_sum = where(is_near_zero(x), x - (sum - 1), 0);
  return formula_op("log1p", call(Opcode::log, sum) + lost_in_sum, {.may_be_half = false});
}

OpPtr expm1() {
  const Term x = Term::input(0);
  const Term power = call(Opcode::exp, x);
  const Term without_cancelling = call(Opcode::tanh, x * 0.5F) * (power + 1);
  return formula_op("expm1", where(is_near_zero(x), without_cancelling, power - 1),
                    {.may_be_half = false});
}

OpPtr sqrt() {
  return unary_op("sqrt", Opcode::sqrt);
}

OpPtr rsqrt() {
  return formula_op("rsqrt", 1 / call(Opcode::sqrt, Term::input(0)));
}

OpPtr reciprocal() {
  return formula_op("reciprocal", 1 / Term::input(0));
}

OpPtr sin() {
  return unary_op("sin", Opcode::sin);
}

OpPtr cos() {
  return unary_op("cos", Opcode::cos);
}

OpPtr erf() {
  return unary_op("erf", Opcode::erf);
}

OpPtr pow(float exponent) {
  return formula_op("pow", power(Term::input(0), exponent),
                    {.attributes = {{"exponent", exponent}}});
}

OpPtr clamp(float low, float high) {
  Attributes ends;
  if (std::isfinite(low)) ends.emplace_back("min", low);
  if (std::isfinite(high)) ends.emplace_back("max", high);
  return formula_op("clamp", clamped(Term::input(0), low, high), {.attributes = ends});
}

OpPtr stop_gradient() {
  return formula_op("stop_gradient", Term::input(0), {.stops_gradient = true});
}

OpPtr to_float() {
  return formula_op("to_float", Term::input(0),
                    {.may_be_half = false, .stops_gradient = true, .takes_integers = true});
}

OpPtr scale(float factor) {
  return formula_op("scale", Term::input(0) * factor,
                    {.attributes = {{"factor", factor}}, .may_be_half = false});
}

OpPtr weighted_sum(float a_weight, float b_weight) {
  return formula_op(
      "weighted_sum", Term::input(0) * a_weight + Term::input(1) * b_weight,
      {.attributes = {{"a_weight", a_weight}, {"b_weight", b_weight}}, .may_be_half = false});
}

OpPtr add_in_fp32() {
  return binary_op("add_in_fp32", Opcode::add, {.may_be_half = false});
}

OpPtr subtract() {
  return binary_op("subtract", Opcode::subtract);
}

OpPtr multiply() {
  return binary_op("multiply", Opcode::multiply);
}

OpPtr divide() {
  return binary_op("divide", Opcode::divide);
}

OpPtr maximum() {
  return binary_op("maximum", Opcode::maximum);
}

OpPtr minimum() {
  return binary_op("minimum", Opcode::minimum);
}

OpPtr compare(Relation relation) {
  const FormulaOptions options{.bounds_output = true, .stops_gradient = true};
  const auto swapped = [&](const char* name, Opcode opcode) {
    return formula_op(name, call(opcode, Term::input(1), Term::input(0)), options);
  };
  if (relation == Relation::less) return binary_op("less", Opcode::less, options);
  if (relation == Relation::less_equal) return binary_op("less_equal", Opcode::less_equal, options);
  if (relation == Relation::greater) return swapped("greater", Opcode::less);
  if (relation == Relation::greater_equal) return swapped("greater_equal", Opcode::less_equal);
  if (relation == Relation::equal) return binary_op("equal", Opcode::equal, options);
  return binary_op("not_equal", Opcode::not_equal, options);
}

OpPtr where() {
  return formula_op("where", where(Term::input(0), Term::input(1), Term::input(2)));
}

}  // namespace convoy::ops
