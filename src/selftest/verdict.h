// What the table of cases and a job's convolutions share: inputs, tolerances and verdicts.
#pragma once

#include <functional>
#include <random>

#include "convoy/selftest/selftest.h"

namespace convoy::selftest {

using Floats = std::vector<float>;

/// Returns a number in [low, high), the same on every machine, and exact in the storage type.
float draw_exact(std::mt19937& random, DType storage, double low = -1, double high = 1);

/// The error allowed where tensors are stored as `storage`. Libraries compute the products.
double tolerance_of(bool has_products, DType storage, bool tf32);

/// Returns the largest difference, over the largest size in `scale` or in `expected`. It is
/// infinite if any difference is NaN.
double relative_error(const std::vector<double>& differences, const Floats& scale);
double relative_error(const Floats& actual, const Floats& expected);

/// Adds the error of the output `what` to `result`, and a problem if it is beyond the tolerance.
void judge(const std::string& what, double error, SelfTestResult& result);
void add_problem(const std::string& problem, SelfTestResult& result);

/// Lets `run` fill in a result. An error that it throws, unless it is another rank's, becomes the
/// result's problem.
SelfTestResult attempt(std::string name, double tolerance,
                       const std::function<void(SelfTestResult&)>& run);

}  // namespace convoy::selftest
