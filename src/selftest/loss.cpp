// Softmax cross-entropy.
#include <algorithm>
#include <cmath>

#include "cases.h"

namespace convoy::selftest {
namespace {

void check_cross_entropy(OpTrial& trial, int64_t samples, int64_t classes) {
  const Operand logits = trial.operand({samples, classes}, -6, 6);
  const auto predicted = [&](int64_t sample) {
    const auto row = logits.numbers.begin() + sample * classes;
    return std::max_element(row, row + classes) - row;
  };
  // Some labels are the predicted ones, and the last row is padding.
  std::vector<int32_t> labels(samples, -1);
  for (int64_t n = 0; n + 1 < samples; ++n) {
    labels[n] = static_cast<int32_t>(n % 3 == 0 ? predicted(n) : 7 * n % classes);
  }
  const ValueIds scores = trial.program().apply_all(
      ops::cross_entropy(), {logits.id, trial.constant({{samples}, DType::i32}, labels)});
  const Operand dloss = trial.differentiate(scores[0]);

  Numbers loss(samples);
  Numbers correct(samples);
  Numbers counted(samples);
  Numbers dlogits(logits.size());
  for (int64_t n = 0; n + 1 < samples; ++n) {
    double total = 0;
    for (int64_t c = 0; c < classes; ++c) total += std::exp(logits[n * classes + c]);
    for (int64_t c = 0; c < classes; ++c) {
      const double probability = std::exp(logits[n * classes + c]) / total;
      dlogits[n * classes + c] = dloss[n] * (probability - (c == labels[n] ? 1 : 0));
      if (c == labels[n]) loss[n] = -std::log(probability);
    }
    correct[n] = predicted(n) == labels[n] ? 1 : 0;
    counted[n] = 1;
  }
  trial.expect("loss", scores[0], std::move(loss));
  trial.expect("correct", scores[2], std::move(correct));
  trial.expect("counted", scores[3], std::move(counted));
  trial.expect_gradient("dlogits", logits, std::move(dlogits));
}

}  // namespace

void add_loss_cases(Cases& cases) {
  cases.push_back(op_case("cross_entropy 32x100", check_cross_entropy, 32, 100));
  cases.push_back(op_case("cross_entropy 13x10", check_cross_entropy, 13, 10));
}

}  // namespace convoy::selftest
