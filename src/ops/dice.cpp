// The soft Dice loss.
#include "convoy/kernels/dice.h"

#include "convoy/base/error.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/reduce.h"
#include "cross_entropy.h"
#include "gradient_op.h"
#include "workspace.h"

namespace convoy::ops {
namespace {

/// Both ops have the logits and the labels first.
kernels::PositionScores position_scores(const Lowering& at) {
  const TensorType& logits = at.input_type(0);
  return {at.input(0), at.input<int32_t>(1), logits.rows() / logits.shape[0], logits.columns()};
}

/// (logits, labels, slopes, dlosses) -> dlogits.
OpPtr dice_loss_gradient(const TensorType& logits) {
  const auto lower = [=](Lowering& at) {
    const kernels::PositionScores scores = position_scores(at);
    at.map(
        kernels::DiceGradient{scores, at.input<kernels::DiceSlopes>(2), at.input(3), at.output()},
        logits.shape[0], scores.positions, softmax_work * scores.classes);
  };
  return gradient_op("dice_loss_gradient", {logits}, {.overwrites = {0}}, lower);
}

/// Its second output holds the slopes that its gradient needs.
class DiceLoss : public Op {
 public:
  std::string name() const override { return "dice_loss"; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    const TensorType& logits = inputs[0];
    ensure(inputs[1].elements() == logits.rows(), "each row of scores has a label");
    ensure(logits.columns() > 1, "there is a foreground class");
    constexpr int64_t slopes = sizeof(kernels::DiceSlopes) / sizeof(float);
    return {{{logits.shape[0], 1}}, {{logits.shape[0], logits.columns(), slopes}}};
  }

  void lower(Lowering& at) const override {
    const kernels::PositionScores scores = position_scores(at);
    const int64_t samples = at.input_type(0).shape[0];
    float* probabilities = at.take_floats(at.input_type(0).elements());
    auto* overlaps = take_array<kernels::ClassOverlap>(at, samples * scores.classes);
    at.map(kernels::DiceProbabilities{scores, probabilities}, samples, scores.positions,
           softmax_work * scores.classes);
    reduce(at, kernels::DiceOverlaps{scores, probabilities, overlaps},
           {samples * scores.classes, scores.positions});
    at.map(kernels::DiceLosses{overlaps, at.optional_input(2), scores.classes, at.output(),
                               at.output<kernels::DiceSlopes>(1)},
           1, samples, 8 * scores.classes);
  }

  void differentiate(Backward& backward) const override {
    backward.give(0, dice_loss_gradient(backward.input_type(0)),
                  {backward.input(0), backward.input(1), backward.output(1), backward.gradient()});
  }
};

}  // namespace

OpPtr dice_loss() {
  return std::make_shared<DiceLoss>();
}

}  // namespace convoy::ops
