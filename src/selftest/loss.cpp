// Softmax cross-entropy, and the losses that go element by element.
#include <algorithm>
#include <cmath>

#include "cases.h"
#include "convoy/ops/losses.h"
#include "formula.h"

namespace convoy::selftest {
namespace {

/// Applies the loss. If `tile` is not 0, the logits reach it in tiles of so many.
ValueIds apply_cross_entropy(Program& program, float smoothing, ValueIds inputs, int64_t tile) {
  const int64_t classes = program.type(inputs[0]).columns();
  ValueIds tiles;
  for (int64_t first = 0; tile > 0 && first < classes; first += tile) {
    tiles.push_back(
        program.apply(ops::slice(1, {first, std::min(first + tile, classes)}), {inputs[0]}));
  }
  if (tile > 0) inputs[0] = program.apply(ops::join_tiles(), tiles);
  ValueIds outputs = program.apply_all(ops::cross_entropy(smoothing), inputs);
  ops::fuse_softmax_tiles(program);
  return outputs;
}

void check_cross_entropy(OpTrial& trial, int64_t samples, int64_t classes, int64_t tile) {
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
  const ValueIds scores = apply_cross_entropy(
      trial.program(), 0, {logits.id, trial.constant({{samples}, DType::i32}, labels)}, tile);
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

void check_weights_and_smoothing(OpTrial& trial, int64_t classes, int64_t tile) {
  constexpr int64_t samples = 7;
  constexpr double smoothing = 0.25;
  const Operand logits = trial.operand({samples, classes}, -4, 4);
  const std::vector<int32_t> labels = scattered_tokens(samples, classes);
  const Numbers weights = trial.draw(classes, 0.25, 2);
  const ValueId y = apply_cross_entropy(
      trial.program(), smoothing,
      {logits.id, trial.constant({{samples}, DType::i32}, labels),
       trial.constant({{classes}}, std::vector<float>(weights.begin(), weights.end()))},
      tile)[0];
  expect_formula(trial, y, {logits}, [&](const std::vector<Numbers>& in) {
    return numbers_from(samples, [&](int64_t n) {
      const double* row = &in[0][n * classes];
      double total = 0;
      double loss = 0;
      for (int64_t c = 0; c < classes; ++c) total += std::exp(row[c]);
      for (int64_t c = 0; c < classes && labels[n] >= 0; ++c) {
        const double target =
            (c == labels[n] ? 1 - smoothing : 0) + smoothing / static_cast<double>(classes);
        loss += weights[c] * target * (std::log(total) - row[c]);
      }
      return loss;
    });
  });
}

struct PointCurve {
  const char* name;
  ops::PointLossKind kind;
  double (*loss)(double x, double target);
};

/// The last of three samples is padding.
void check_point_loss(OpTrial& trial, const PointCurve& curve, int64_t size) {
  const Operand x = trial.operand({3, size}, -2, 4);
  const Numbers targets = trial.draw(x.size(), 0, 1);
  const ValueId y = trial.program().apply(
      ops::point_loss(curve.kind, 0.5F),
      {x.id, trial.constant({{3}, DType::i32}, std::vector<int32_t>{0, 3, -1}),
       trial.constant({{3, size}}, std::vector<float>(targets.begin(), targets.end()))});
  expect_formula(trial, y, {x}, [&](const std::vector<Numbers>& in) {
    double sum = 0;
    for (int64_t i = 0; i < 2 * size; ++i) sum += curve.loss(in[0][i], targets[i]);
    return Numbers{sum / 2};
  });
}

std::vector<PointCurve> point_curves() {
  using Kind = ops::PointLossKind;
  return {
      {"l1", Kind::absolute, [](double x, double t) { return std::abs(x - t); }},
      {"l2", Kind::square, [](double x, double t) { return (x - t) * (x - t); }},
      {"bce", Kind::logistic, [](double x, double t) { return std::log1p(std::exp(x)) - t * x; }},
      {"hinge", Kind::hinge, [](double x, double t) { return std::max(1 - t * x, 0.0); }},
      {"linear", Kind::linear, [](double x, double t) { return -t * x; }},
      {"spread", Kind::spread, [](double x, double /*t*/) { return std::expm1(x) - x; }}};
}

}  // namespace

void add_loss_cases(Cases& cases) {
  cases.push_back(op_case("cross_entropy 32x100", check_cross_entropy, 32, 100, 0));
  cases.push_back(op_case("cross_entropy 13x10", check_cross_entropy, 13, 10, 0));
  // The last tiles have some classes beyond whole lanes, and too few for any.
  cases.push_back(op_case("softmax_tiles 13x459 by 192", check_cross_entropy, 13, 459, 192));
  cases.push_back(
      op_case("softmax_tiles weighted 139 by 128", check_weights_and_smoothing, 139, 128));
  for (const int64_t size : {8, 5}) {
    cases.push_back(op_case(fmt::format("cross_entropy weighted {}", size),
                            check_weights_and_smoothing, size, 0));
    for (const PointCurve& curve : point_curves()) {
      cases.push_back(
          op_case(fmt::format("loss {} {}", curve.name, size), check_point_loss, curve, size));
    }
  }
}

}  // namespace convoy::selftest
