#include "convoy/kernels/loss.h"

#include "convoy/base/error.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/reduce.h"
#include "cross_entropy.h"
#include "gradient_op.h"

namespace convoy::ops {
namespace {

kernels::AnyFloats any_floats(void* start, DType type) {
  using Type = kernels::AnyFloats::Type;
  if (!is_half(type)) return {start, Type::f32};
  return {start, type == DType::bf16 ? Type::bf16 : Type::fp16};
}

/// Both ops have the logits and the labels first.
kernels::ClassTargets class_targets(const Lowering& at, size_t weights, float smoothing) {
  return {at.input<int32_t>(1), at.optional_input(weights), smoothing, at.input_type(0).columns()};
}

/// (logits, labels, log totals, masses, dloss, optional weights) -> dlogits.
OpPtr cross_entropy_gradient(const TensorType& logits, float smoothing) {
  const auto lower = [=](Lowering& at) {
    at.map(kernels::CrossEntropyGradient{class_targets(at, 5, smoothing), logits_of(at),
                                         at.input(2), at.input(3), at.input(4), dlogits_of(at)},
           logits.rows(), logits.columns());
  };
  return gradient_op("cross_entropy_gradient", {logits}, softmax_gradient_traits(), lower);
}

class CrossEntropy : public Op {
 public:
  explicit CrossEntropy(float smoothing) : smoothing_(smoothing) {}
  std::string name() const override { return "cross_entropy"; }
  Attributes attributes() const override { return {{"label_smoothing", smoothing_}}; }
  float smoothing() const { return smoothing_; }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs[1].elements() == inputs[0].rows(), "each row of scores has a label");
    return TensorTypes(6, TensorType{{inputs[0].rows(), 1}});
  }

  OpTraits traits() const override { return softmax_loss_traits(); }

  void lower(Lowering& at) const override {
    const TensorType& logits = at.input_type(0);
    const kernels::SoftmaxTile all{class_targets(at, 2, smoothing_), 0, logits.columns(),
                                   logits_of(at)};
    reduce(at, kernels::CrossEntropy{all, row_scores(at)}, {logits.rows(), logits.columns()},
           softmax_work);
  }

  void differentiate(Backward& backward) const override {
    ValueIds inputs{backward.input(0), backward.input(1), backward.output(1), backward.output(5),
                    backward.gradient()};
    if (backward.input_count() > 2) inputs.push_back(backward.input(2));
    backward.give(0, cross_entropy_gradient(backward.input_type(0), smoothing_), inputs);
  }

 private:
  float smoothing_;
};

struct PointOptions {
  PointLossKind kind;
  float scale;
  float target;
  float delta;

  /// The loss's own inputs start at `first`.
  kernels::PointTerms terms(const Lowering& at, size_t first) const {
    const TensorType& x = at.input_type(first);
    return {kind,
            at.input(first),
            at.optional_input(first + 2),
            target,
            delta,
            at.optional_input(first + 3),
            at.input<int32_t>(first + 1),
            x.elements() / x.shape[0]};
  }
};

/// (dtotal, the loss's inputs...) -> dx.
OpPtr point_loss_gradient(const TensorType& x, const PointOptions& options) {
  const auto lower = [=](Lowering& at) {
    const kernels::PointTerms terms = options.terms(at, 1);
    at.map(kernels::PointLossGradient{terms, at.input(0), options.scale, at.output()}, x.shape[0],
           terms.size, 4);
  };
  return gradient_op("point_loss_gradient", {x}, {}, lower);
}

class PointLoss : public Op {
 public:
  explicit PointLoss(const PointOptions& options) : options_(options) {}
  std::string name() const override { return "point_loss"; }
  Attributes attributes() const override {
    constexpr std::array kinds{"absolute", "square", "logistic",  "hinge",
                               "linear",   "spread", "agreement", "huber"};
    Attributes all{{"kind", kinds.at(static_cast<size_t>(options_.kind))},
                   {"scale", options_.scale},
                   {"target", options_.target}};
    if (options_.kind == PointLossKind::huber) all.emplace_back("delta", options_.delta);
    return all;
  }

  TensorTypes output_types(const TensorTypes& inputs) const override {
    ensure(inputs.size() < 3 || inputs[2].elements() == inputs[0].elements(),
           "each element has a target");
    return {{{1}}};
  }

  void lower(Lowering& at) const override {
    const kernels::PointTerms terms = options_.terms(at, 0);
    const int64_t samples = at.input_type(0).shape[0];
    float* losses = at.take_floats(samples);
    reduce(at, kernels::PointLoss{terms, losses}, {samples, terms.size}, 4);
    sum(at, losses, {1, samples}, at.output(), options_.scale);
  }

  void differentiate(Backward& backward) const override {
    if (options_.kind == PointLossKind::agreement) Op::differentiate(backward);
    ValueIds inputs{backward.gradient()};
    for (size_t i = 0; i < backward.input_count(); ++i) inputs.push_back(backward.input(i));
    backward.give(0, point_loss_gradient(backward.input_type(0), options_), inputs);
  }

 private:
  PointOptions options_;
};

}  // namespace

kernels::AnyFloats logits_of(const Lowering& at) {
  return any_floats(at.input<void>(0), at.input_type(0).dtype);
}

kernels::AnyFloats dlogits_of(const Lowering& at) {
  return any_floats(at.output<void>(), at.output_type().dtype);
}

kernels::RowScores row_scores(const Lowering& at) {
  return {at.output(0), at.output(1), at.output(2), at.output(3), at.output(4), at.output(5)};
}

std::optional<float> cross_entropy_smoothing(const Op& op) {
  const auto* loss = dynamic_cast<const CrossEntropy*>(&op);
  return loss != nullptr ? std::optional(loss->smoothing()) : std::nullopt;
}

OpPtr cross_entropy(float label_smoothing) {
  return std::make_shared<CrossEntropy>(label_smoothing);
}

OpPtr point_loss(PointLossKind kind, float scale, float target, float delta) {
  return std::make_shared<PointLoss>(PointOptions{kind, scale, target, delta});
}

}  // namespace convoy::ops
