#include "classes.h"

#include <numeric>

#include "convoy/ops/mixing.h"
#include "mixing.h"

namespace convoy {
namespace {

/// Each class then weighs as much in all as any other. For multi-label, its positives weigh as much
/// as its negatives.
Initialiser balanced_weights(const DataShape& data, bool multi_label) {
  return [count_classes = data.count_classes, rows = static_cast<double>(data.rows),
          multi_label](std::span<float> weights) {
    const std::vector<double> counts = count_classes(std::ssize(weights));
    const auto present = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0.0));
    const double each = std::accumulate(counts.begin(), counts.end(), 0.0) / present;
    for (size_t c = 0; c < weights.size(); ++c) {
      const double weight = (multi_label ? rows - counts[c] : each) / counts[c];
      weights[c] = counts[c] > 0 && weight > 0 ? static_cast<float>(weight) : 1;
    }
  };
}

/// Applies ops::cross_entropy() to `inputs`. A mixed sample is scored against both of its labels,
/// each by its share, which is the cross-entropy against their mix.
ValueIds score_rows(Builder& builder, const OpPtr& op, ValueIds inputs) {
  using Score = ops::CrossEntropyOutput;
  using Mix = ops::MixOutput;
  ValueIds rows = builder.program().apply_all(op, inputs);
  const ValueIds mix = find_image_mix(builder);
  if (mix.empty()) return rows;
  inputs[1] = mix[Mix::other_labels];
  const ValueIds others = builder.program().apply_all(op, inputs);
  for (const size_t score : {Score::loss, Score::correct, Score::weight}) {
    const ValueId own = builder.apply(ops::multiply(), {rows[score], mix[Mix::own_share]});
    const ValueId other = builder.apply(ops::multiply(), {others[score], mix[Mix::other_share]});
    rows[score] = builder.apply(ops::add(), {own, other});
  }
  return rows;
}

}  // namespace

ClassOptions::ClassOptions(Section keys) {
  if (keys.has("class_weights", Tree::Kind::text)) {
    balanced = keys.choice("class_weights", {"balanced"}) == "balanced";
  } else if (keys.has("class_weights")) {
    weights = keys.reals("class_weights", {0, 1e30}, {});
    if (std::ranges::max(weights) == 0) {
      keys.fail_at("class_weights", "all class_weights are 0; give at least one class more");
    }
  }
  label_smoothing = keys.real("label_smoothing", unit_range, 0);
}

ValueId add_class_weights(Builder& builder, TaskBuilder& task, int64_t classes, bool multi_label) {
  const ClassOptions options(task.keys());
  if (!options.balanced && std::ssize(options.weights) != classes) {
    task.keys().fail_at(
        "class_weights",
        "'class_weights' has {}, but the network scores {} classes; give one for each",
        count_of(std::ssize(options.weights), "value"), classes);
  }
  Initialiser initialise = [given = options.weights](std::span<float> weights) {
    std::ranges::copy(given, weights.begin());
  };
  if (options.balanced) initialise = balanced_weights(task.data, multi_label);
  return builder.read(
      builder.declare({"class_weights", {classes}, Variable::Role::state, initialise}));
}

ValueId add_cross_entropy(Builder& builder, TaskBuilder& task, ValueId logits, ValueId labels,
                          const std::string& count, ValueId further_loss) {
  using Sum = ops::CrossEntropyOutput;
  const ClassOptions options(task.keys());
  task.label_limit = builder.type(logits).columns();
  ValueIds inputs{logits, labels};
  if (options.is_weighted())
    inputs.push_back(add_class_weights(builder, task, task.label_limit, false));
  const ValueIds rows =
      score_rows(builder, ops::cross_entropy(static_cast<float>(options.label_smoothing)), inputs);
  const auto add_sum = [&](const Metric& metric, size_t output) {
    return builder.metric(metric, builder.apply(ops::sum_rows(), {rows[output]}));
  };
  ValueId loss = builder.apply(ops::sum_rows(), {rows[Sum::loss]});
  if (further_loss != no_value) loss = builder.apply(ops::add(), {loss, further_loss});
  builder.metric({"loss", options.is_weighted() ? "weight" : count}, loss);
  add_sum({"accuracy", count}, Sum::correct);
  add_sum({count}, Sum::counted);
  if (!options.is_weighted()) return loss;
  // As in PyTorch, the mean is over the labels' weights. Only the whole batch tells their sum.
  add_sum({"weight"}, Sum::weight);
  builder.phase().divisor = task.graph.find_variable("weight");
  return loss;
}

void require_scores(const Builder& builder, TaskBuilder& task, ValueId logits, int64_t classes,
                    const char* head) {
  const int64_t scores = builder.type(logits).columns();
  const int64_t least = std::max<int64_t>(classes, 2);
  if (scores >= least) return;
  task.refuse_output(0, "the network ends in {}, but there are {} classes; end it with {} = {}",
                     count_of(scores, "score"), least, head, least);
}

}  // namespace convoy
