// Activations, dropout, noise, arithmetic and filling.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "cases.h"
#include "convoy/kernels/random.h"
#include "formula.h"

namespace convoy::selftest {
namespace {

struct Curve {
  OpPtr op;
  double (*value)(double);
  double (*slope)(double);
};

std::vector<Curve> activation_curves() {
  return {{ops::relu(), [](double x) { return x > 0 ? x : 0; },
           [](double x) { return x > 0 ? 1.0 : 0.0; }},
          {ops::leaky_relu(0.2F), [](double x) { return x > 0 ? x : 0.2 * x; },
           [](double x) { return x > 0 ? 1 : 0.2; }},
          {ops::tanh(), [](double x) { return std::tanh(x); },
           [](double x) { return std::pow(std::cosh(x), -2); }},
          {ops::sigmoid(), [](double x) { return 1 / (1 + std::exp(-x)); },
           [](double x) { return 1 / (2 + 2 * std::cosh(x)); }},
          {ops::exp(), [](double x) { return std::exp(x); }, [](double x) { return std::exp(x); }},
          {ops::unit_clamp(), [](double x) { return std::clamp(x, 0.0, 1.0); },
           [](double x) { return x > 0 && x < 1 ? 1.0 : 0.0; }}};
}

void check_activation(OpTrial& trial, const Curve& curve, const Shape& shape) {
  const Operand x = trial.operand(shape, -8, 8);
  const ValueId result = trial.program().apply(curve.op, {x.id});
  const Operand dy = trial.differentiate(result);
  Numbers y(x.size());
  Numbers dx(x.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    y[i] = curve.value(x[i]);
    dx[i] = curve.slope(x[i]) * dy[i];
  }
  trial.expect("y", result, std::move(y));
  trial.expect_gradient("dx", x, std::move(dx));
}

/// Each element of a sample has one word of the sample's stream.
void check_dropout(OpTrial& trial, const Shape& shape) {
  constexpr double probability = 0.375;
  const Operand x = trial.operand(shape);
  const ValueId result =
      trial.program().apply(ops::dropout(probability, trial_key), {x.id, trial.slot_info()});
  const Operand dy = trial.differentiate(result);
  const kernels::RandomStream random{trial_key};
  const int64_t sample_size = x.size() / shape[0];
  Numbers y(x.size());
  Numbers dx(x.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t element = i % sample_size;
    const uint32_t word = random.draw(trial_slot, i / sample_size, element / 4).word[element % 4];
    if (word * 0x1p-32 < probability) continue;
    y[i] = x[i] / (1 - probability);
    dx[i] = dy[i] / (1 - probability);
  }
  trial.expect("y", result, std::move(y));
  trial.expect_gradient("dx", x, std::move(dx));
}

/// (a + b) + a, so that gradients are added too.
void check_add(OpTrial& trial, const Shape& shape) {
  const Operand a = trial.operand(shape);
  const Operand b = trial.operand(shape);
  Program& program = trial.program();
  const ValueId result = program.apply(ops::add(), {program.apply(ops::add(), {a.id, b.id}), a.id});
  const Operand dy = trial.differentiate(result);
  Numbers y(a.size());
  Numbers da(a.size());
  for (int64_t i = 0; i < a.size(); ++i) {
    y[i] = 2 * a[i] + b[i];
    da[i] = 2 * dy[i];
  }
  trial.expect("y", result, std::move(y));
  trial.expect_gradient("da", a, std::move(da));
  trial.expect_gradient("db", b, dy.numbers);
}

void check_fill(OpTrial& trial, const Shape& shape) {
  trial.expect("y", trial.program().apply(ops::fill(shape, -1.5F), {}),
               Numbers(element_count(shape), -1.5));
}

void check_arithmetic(OpTrial& trial, int64_t count) {
  const Operand a = trial.operand({count});
  const Operand b = trial.operand({count});
  const ValueId sum = trial.program().apply(ops::weighted_sum(0.75F, -2), {a.id, b.id});
  expect_formula(trial, trial.program().apply(ops::multiply(), {sum, a.id}), {a, b},
                 [&](const std::vector<Numbers>& in) {
                   return numbers_from(count, [&](int64_t i) {
                     return (0.75 * in[0][i] - 2 * in[1][i]) * in[0][i];
                   });
                 });
}

void check_noise(OpTrial& trial, int64_t samples, int64_t size) {
  const OpPtr noise = ops::normal_noise({samples, size}, trial_key);
  trial.expect("y", trial.program().apply(noise, {trial.slot_info()}),
               numbers_from(samples * size, [&](int64_t i) {
                 const int64_t element = i % size;
                 const kernels::FourWords bits =
                     kernels::RandomStream{trial_key}.draw(trial_slot, i / size, element / 4);
                 const auto uniform = [&](int64_t k) {
                   return (bits.word[element % 4 / 2 * 2 + k] >> 8) * 0x1p-24;
                 };
                 const double angle = 2 * std::numbers::pi * (uniform(1) - 0.5);
                 return std::sqrt(-2 * std::log(1 - uniform(0))) *
                        (element % 2 == 0 ? std::cos(angle) : std::sin(angle));
               }));
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  for (const int64_t count : {32, 23}) {
    cases.push_back(op_case(fmt::format("arithmetic {}", count), check_arithmetic, count));
    cases.push_back(op_case(fmt::format("noise {}", count), check_noise, 9, count));
  }
  for (const Shape& x : {Shape{4, 9, 10, 16}, Shape{3, 7, 11, 5}}) {
    const std::string size = ' ' + format_shape(x);
    for (const Curve& curve : activation_curves()) {
      cases.push_back(op_case(curve.op->name() + size, check_activation, curve, x));
    }
    cases.push_back(op_case("dropout" + size, check_dropout, x));
    cases.push_back(op_case("add" + size, check_add, x));
    cases.push_back(op_case("fill" + size, check_fill, x));
  }
}

}  // namespace convoy::selftest
