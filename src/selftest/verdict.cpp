#include "verdict.h"

#include <algorithm>
#include <cmath>

#include "convoy/device/communicator.h"

namespace convoy::selftest {

float draw_exact(std::mt19937& random, DType storage, double low, double high) {
  const double number = low + (high - low) * static_cast<double>(random() >> 8) * 0x1p-24;
  // Up to 8, multiples of 1/32 fit the eight bits that bf16 has.
  return static_cast<float>(is_half(storage) ? std::round(number * 32) / 32 : number);
}

double tolerance_of(bool has_products, DType storage, bool tf32) {
  // Inputs are exact. A result is rounded up to twice, and this allows four times.
  if (is_half(storage)) return storage == DType::bf16 ? 0x1p-6 : 0x1p-9;
  if (!has_products) return 5e-6;
  // Rounding operands to TF32 costs about 3e-4 and cutting them off 1e-3. fp32 libraries stay far
  // below that, although Winograd's algorithms lose a digit or two.
  return tf32 ? 4e-3 : 5e-5;
}

double relative_error(const std::vector<double>& differences, const Floats& scale) {
  double worst = 0;
  for (const double difference : differences) {
    if (!std::isfinite(difference)) return INFINITY;
    worst = std::max(worst, std::abs(difference));
  }
  float largest = 1e-30F;
  for (const float number : scale) largest = std::max(largest, std::abs(number));
  return worst / largest;
}

double relative_error(const Floats& actual, const Floats& expected) {
  std::vector<double> differences(actual.begin(), actual.end());
  for (size_t i = 0; i < actual.size(); ++i) differences[i] -= expected[i];
  return relative_error(differences, expected);
}

void judge(const std::string& what, double error, SelfTestResult& result) {
  result.error = std::max(result.error, error);
  if (error <= result.tolerance) return;
  add_problem(
      fmt::format("{} is off by {:.1e}, where {:.1e} is allowed", what, error, result.tolerance),
      result);
}

void add_problem(const std::string& problem, SelfTestResult& result) {
  result.problem = result.passed() ? problem : fmt::format("{}; {}", result.problem, problem);
}

SelfTestResult attempt(std::string name, double tolerance,
                       const std::function<void(SelfTestResult&)>& run) {
  SelfTestResult result{.name = std::move(name), .tolerance = tolerance};
  try {
    run(result);
  } catch (const RankFailure&) {
    throw;
  } catch (const Error& error) {
    result.error = INFINITY;
    result.problem = error.what();
  }
  return result;
}

}  // namespace convoy::selftest
