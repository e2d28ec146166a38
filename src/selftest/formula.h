// For ops whose reference is a short formula: its gradients come from differences in float64.
#pragma once

#include "op_trial.h"

namespace convoy::selftest {

/// From the numbers of the operands to those of the result.
using Formula = std::function<Numbers(const std::vector<Numbers>&)>;

/// Expects `result` and the gradient of each operand. It evaluates the formula twice for each of
/// their elements, so they must be small.
void expect_formula(OpTrial& trial, ValueId result, const std::vector<Operand>& operands,
                    const Formula& formula);

/// `count` numbers, each from its index.
Numbers numbers_from(int64_t count, const std::function<double(int64_t)>& value_at);

/// Numbers from -1 to `count` - 1, in no order and with repeats.
std::vector<int32_t> scattered_tokens(int64_t places, int64_t count);

}  // namespace convoy::selftest
