#include "formula.h"

#include <numeric>

#include "convoy/base/text.h"

namespace convoy::selftest {

void expect_formula(OpTrial& trial, ValueId result, const std::vector<Operand>& operands,
                    const Formula& formula) {
  constexpr double step = 1e-6;
  std::vector<Numbers> inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) inputs.push_back(operand.numbers);
  trial.expect("y", result, formula(inputs));

  const Operand dy = trial.differentiate(result);
  for (size_t k = 0; k < operands.size(); ++k) {
    const auto slope_at = [&](int64_t i) {
      double rise = 0;
      for (const double sign : {1, -1}) {
        inputs[k][i] = operands[k][i] + sign * step;
        const Numbers y = formula(inputs);
        rise += sign * std::inner_product(y.begin(), y.end(), dy.numbers.begin(), 0.0);
      }
      inputs[k][i] = operands[k][i];
      return rise / (2 * step);
    };
    trial.expect_gradient(fmt::format("the gradient of input {}", k), operands[k],
                          numbers_from(operands[k].size(), slope_at));
  }
}

Numbers numbers_from(int64_t count, const std::function<double(int64_t)>& value_at) {
  Numbers numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = value_at(i);
  return numbers;
}

std::vector<int32_t> scattered_tokens(int64_t places, int64_t count) {
  std::vector<int32_t> tokens(places);
  for (int64_t i = 0; i < places; ++i) {
    tokens[i] = static_cast<int32_t>((i * i + 3 * i + 2 + i / 3) % (count + 1) - 1);
  }
  return tokens;
}

}  // namespace convoy::selftest
