// The losses of torch.nn.functional. They compute in fp32, as under PyTorch's autocast.
#include <cmath>
#include <numbers>

#include "convoy/base/error.h"
#include "convoy/ops/losses.h"
#include "import/composed.h"
#include "import/index_checks.h"

namespace convoy::aten {
namespace {

/// As ATen numbers them.
enum class LossReduction : int64_t { none, mean, sum };

LossReduction reduction_of(const Call& c) {
  return static_cast<LossReduction>(
      c.integer("reduction", static_cast<int64_t>(LossReduction::mean)));
}

Tensor reduced_losses(const Call& c, const Tensor& losses) {
  if (reduction_of(c) == LossReduction::none) return losses;
  return reduction_of(c) == LossReduction::mean ? mean(losses) : sum(losses);
}

/// The row of a loss whose `terms` are then reduced as the node asks.
Row loss_row(std::string op, Tensor (*terms)(const Call&)) {
  return {std::move(op), [terms](const Call& c) { return reduced_losses(c, terms(c)); }};
}

Tensor wide_argument(const Call& c, const char* name) {
  return widened(c.tensor(name));
}

Tensor errors_of(const Call& c) {
  return gap_between(c.tensor("self"), c.tensor("target"));
}

Tensor weighted_if_asked(const Call& c, const Tensor& losses) {
  return c.has("weight") ? losses * c.tensor("weight") : losses;
}

Tensor smooth_l1_terms(const Call& c, double beta) {
  Tensor size = abs(errors_of(c));
  if (beta == 0) return size;
  const Tensor quadratic = pow(size, 2) * (0.5 / beta);
  const Tensor linear = size - 0.5 * beta;
  return where(size < beta, quadratic, linear);
}

/// PyTorch limits the logarithms to -100, and separately the gradient's divisor to 1e-12.
Tensor binary_cross_entropy_terms(const Call& c) {
  const Tensor x = wide_argument(c, "self");
  const Tensor target = wide_argument(c, "target");
  const Tensor p = detach(x);
  const Tensor log_no = clamp_min(map(ops::log1p(), {-p}), -100);
  const Tensor log_yes = clamp_min(log(p), -100);
  const Tensor slope = (p - detach(target)) / clamp_min(p * (1 - p), 1e-12);
  return weighted_if_asked(c, (target - 1) * log_no - target * log_yes + (x - p) * slope);
}

Tensor logistic_terms(const Call& c) {
  const Tensor x = wide_argument(c, "self");
  const Tensor target = wide_argument(c, "target");
  const Tensor positive = c.has("pos_weight") ? target * c.tensor("pos_weight") : target;
  return weighted_if_asked(c, (1 - target) * softplus(x) + positive * softplus(-x));
}

Tensor divergence_terms(const Call& c) {
  const Tensor x = wide_argument(c, "self");
  const Tensor target = wide_argument(c, "target");
  if (c.flag("log_target", false)) return exp(target) * (target - x);
  return xlogy(target, target) - target * x;
}

Tensor poisson_terms(const Call& c) {
  const Tensor x = wide_argument(c, "input");
  const Tensor count = wide_argument(c, "target");
  Tensor losses = c.flag("log_input") ? exp(x) - count * x : x - count * log(x + c.real("eps"));
  if (!c.flag("full")) return losses;
  const Tensor n = clamp_min(count, 1);
  const Tensor stirling = n * log(n) - n + log(n * (2 * std::numbers::pi)) * 0.5;
  return losses + where(count > 1, stirling, 0);
}

Tensor cosine_embedding_terms(const Call& c) {
  constexpr double eps = 1e-12;
  const Tensor a = wide_argument(c, "input1");
  const Tensor b = wide_argument(c, "input2");
  const Tensor target = c.tensor("target");
  const Tensor cosine =
      sum(a * b, {-1}) / sqrt((sum(a * a, {-1}) + eps) * (sum(b * b, {-1}) + eps));
  return where(equal(target, 1), 1 - cosine,
               where(equal(target, -1), clamp_min(cosine - c.real("margin", 0), 0), 0));
}

Tensor triplet_terms(const Call& c) {
  const auto distance = [&](const char* a, const char* b) {
    return vector_norm(gap_between(c.tensor(a), c.tensor(b)) + c.real("eps", 1e-6), c.real("p", 2),
                       {-1});
  };
  Tensor far = distance("anchor", "negative");
  if (c.flag("swap", false)) far = map(ops::minimum(), {far, distance("positive", "negative")});
  return clamp_min(distance("anchor", "positive") + c.real("margin", 1) - far, 0);
}

Tensor ranking_terms(const Call& c) {
  const Tensor lead = gap_between(c.tensor("input1"), c.tensor("input2"));
  return clamp_min(c.real("margin", 0) - lead * c.tensor("target"), 0);
}

Tensor hinge_embedding_terms(const Call& c) {
  const Tensor x = wide_argument(c, "self");
  const Tensor target = c.tensor("target");
  return where(equal(target, 1), 0, clamp_min(c.real("margin", 1) - x, 0)) +
         where(equal(target, -1), 0, x);
}

// Losses over classes, which lie along axis 1 of the scores, or along their only axis.

int64_t class_axis_of(const Tensor& scores) {
  return scores.rank() == 1 ? 0 : 1;
}

/// A node's class indices.
struct ClassLabels {
  explicit ClassLabels(const Call& c) : given(c.tensor("target")) {
    const Tensor scores = c.tensor("self");
    Shape shape = scores.shape();
    const int64_t classes = scores.size(class_axis_of(scores));
    shape.erase(shape.begin() + class_axis_of(scores));
    if (shape != given.shape()) {
      throw InputError("labels of {} do not suit scores of {}", format_shape(given.shape()),
                       format_shape(scores.shape()));
    }
    is_wanted = not_equal(given, whole(c.integer("ignore_index", -100)));
    check_range(c, where(is_wanted, given, whole(0)), {0, classes});
    counts = both(is_wanted, both(given >= whole(0), given < whole(classes)));
  }

  /// The labels, with `filler` in place of those that do not count.
  Tensor filled_with(int64_t filler) const { return where(counts, given, whole(filler)); }

  Tensor weights(const Call& c) const {
    if (!c.has("weight")) return widened(to(counts, Scalar::real));
    return where(counts, index_select(c.tensor("weight"), 0, filled_with(0)), 0);
  }

  /// Reduces losses that are already weighted. PyTorch raises an error for a label that is neither
  /// a class nor ignored. Here it stops training, and makes an evaluation's loss NaN.
  Tensor reduced(const Call& c, const Tensor& losses) const {
    const Tensor checked = where(equal(counts, is_wanted), losses, NAN);
    if (reduction_of(c) != LossReduction::mean) return reduced_losses(c, checked);
    const Tensor total = sum(checked);
    return total / sum(weights(c));
  }

  Tensor given;
  Tensor is_wanted{0};
  Tensor counts{0};
};

Tensor score_of_label(const Tensor& scores, const Tensor& labels) {
  const int64_t axis = class_axis_of(scores);
  return squeeze(gather(scores, axis, unsqueeze(labels, axis)), {axis});
}

Tensor negative_log_likelihood(const Call& c) {
  const ClassLabels labels(c);
  const Tensor own = widened(score_of_label(c.tensor("self"), labels.filled_with(0)));
  return labels.reduced(c, where(labels.counts, own, 0) * -labels.weights(c));
}

Tensor cross_entropy_with_probabilities(const Call& c, double smoothing) {
  const Tensor scores = c.tensor("self");
  const int64_t axis = class_axis_of(scores);
  Tensor target = wide_argument(c, "target");
  if (smoothing != 0)
    target = target * (1 - smoothing) + smoothing / static_cast<double>(scores.size(axis));
  if (c.has("weight"))
    target = target * reshape(c.tensor("weight"), positions_along(scores, axis).shape());
  return reduced_losses(c, -sum(log_softmax(c.builder(), scores, axis) * target, {axis}));
}

Tensor cross_entropy_as_asked(const Call& c) {
  const double smoothing = c.real("label_smoothing", 0);
  if (c.tensor("target").scalar() == Scalar::real)
    return cross_entropy_with_probabilities(c, smoothing);
  Builder& builder = c.builder();
  const Tensor scores = c.tensor("self");
  const ClassLabels labels(c);
  ValueIds inputs{move_axes(scores, {class_axis_of(scores)}, {-1}).value(builder),
                  labels.filled_with(-1).indices(builder)};
  if (c.has("weight")) {
    inputs.push_back(
        reshape(detach(c.tensor("weight")), {scores.size(class_axis_of(scores))}).value(builder));
  }
  const ValueId losses = builder.apply(ops::cross_entropy(static_cast<float>(smoothing)), inputs);
  return labels.reduced(c,
                        {builder, losses, labels.given.shape(), plain_order(labels.given.rank())});
}

Tensor multi_margin_terms(const Call& c) {
  const Tensor scores = wide_argument(c, "self");
  const Tensor labels = checked_indices(c, c.tensor("target"), scores.size(-1));
  const Tensor own = unsqueeze(score_of_label(scores, labels), -1);
  const Tensor shortfall =
      pow(map(ops::relu(), {scores - own + c.real("margin", 1)}), c.real("p", 1));
  const Tensor is_own = equal(positions_along(scores, -1), unsqueeze(labels, -1));
  const Tensor losses = mean(where(is_own, 0, shortfall), {-1});
  return c.has("weight") ? losses * index_select(c.tensor("weight"), 0, labels) : losses;
}

}  // namespace

Rows loss_rows() {
  using C = const Call&;
  return {
      loss_row("mse_loss", [](C c) { return pow(errors_of(c), 2); }),
      loss_row("l1_loss", [](C c) { return abs(errors_of(c)); }),
      loss_row("smooth_l1_loss", [](C c) { return smooth_l1_terms(c, c.real("beta", 1)); }),
      loss_row(
          "huber_loss",
          [](C c) { return scaled(smooth_l1_terms(c, c.real("delta", 1)), c.real("delta", 1)); }),
      loss_row("binary_cross_entropy", binary_cross_entropy_terms),
      loss_row("binary_cross_entropy_with_logits", logistic_terms),
      loss_row("soft_margin_loss",
               [](C c) { return softplus(-(c.tensor("self") * c.tensor("target"))); }),
      loss_row("kl_div", divergence_terms),
      loss_row("poisson_nll_loss", poisson_terms),
      loss_row("cosine_embedding_loss", cosine_embedding_terms),
      loss_row("triplet_margin_loss", triplet_terms),
      loss_row("margin_ranking_loss", ranking_terms),
      loss_row("hinge_embedding_loss", hinge_embedding_terms),
      loss_row("multi_margin_loss", multi_margin_terms),
      {"cross_entropy_loss", cross_entropy_as_asked},
      {"nll_loss_nd", negative_log_likelihood},
  };
}

}  // namespace convoy::aten
