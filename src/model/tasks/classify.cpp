// The tasks that end in cross-entropy: over a sample's classes, each position's, or the next token.
#include <algorithm>
#include <numeric>

#include "convoy/model/images.h"
#include "convoy/ops/ops.h"
#include "tasks/common/task.h"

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

/// They are saved, so that a resumed run need not count again.
ValueId add_class_weights(Builder& builder, TaskBuilder& task, int64_t classes) {
  const ClassSpec& spec = task.spec().classes;
  if (!spec.balanced && std::ssize(spec.weights) != classes) {
    task.keys().fail_at(
        "class_weights",
        fmt::format("'class_weights' has {}, but the network scores {} classes; give one for each",
                    count_of(std::ssize(spec.weights), "value"), classes));
  }
  Initialiser initialise = [given = spec.weights](std::span<float> weights) {
    std::ranges::copy(given, weights.begin());
  };
  if (spec.balanced) initialise = balanced_weights(task.data, spec.multi_label);
  return builder.read(
      builder.declare({"class_weights", {classes}, Variable::Role::state, initialise}));
}

/// Returns the loss. `count` names the metric that counts labels.
ValueId add_cross_entropy(Builder& builder, TaskBuilder& task, ValueId logits, ValueId labels,
                          const std::string& count) {
  using Output = ops::CrossEntropyOutput;
  const ClassSpec& spec = task.spec().classes;
  task.label_limit = builder.type(logits).columns();
  ValueIds inputs{logits, labels};
  if (spec.is_weighted()) inputs.push_back(add_class_weights(builder, task, task.label_limit));
  const ValueIds rows = builder.program().apply_all(
      ops::cross_entropy(static_cast<float>(spec.label_smoothing)), inputs);
  const auto add_sum = [&](const Metric& metric, size_t output) {
    return builder.metric(metric, builder.apply(ops::sum_rows(), {rows[output]}));
  };
  const ValueId loss = add_sum({"loss", spec.is_weighted() ? "weight" : count}, Output::loss);
  add_sum({"accuracy", count}, Output::correct);
  add_sum({count}, Output::counted);
  if (spec.is_weighted()) add_sum({"weight"}, Output::weight);
  // As in PyTorch, the mean is over the labels' weights. Only the whole batch tells their sum.
  if (spec.is_weighted() || task.spec().type == "segment") {
    builder.phase().divisor = task.graph.find_variable(spec.is_weighted() ? "weight" : count);
  }
  return loss;
}

void require_scores(const Builder& builder, TaskBuilder& task, ValueId logits, int64_t least,
                    const char* fix) {
  const int64_t scores = builder.type(logits).columns();
  if (scores >= least) return;
  task.refuse_output(
      task.main_network(),
      fmt::format("the network ends in {}, but there are {} classes; end it with {} = {}",
                  count_of(scores, "score"), least, fix, least));
}

ValueId add_multi_label_loss(Builder& builder, TaskBuilder& task, ValueId logits) {
  const ClassSpec& spec = task.spec().classes;
  const ValueId truth = add_extra(builder, task.data, field::targets);
  const TensorType type = builder.type(logits);
  if (builder.type(truth) != type) {
    task.refuse_output(
        task.main_network(),
        fmt::format(
            "the network ends in {}, but the targets are {}; end it with one score for each label",
            count_of(type.columns(), "score"), format_sample_of(builder, truth)));
  }
  ValueIds inputs{logits, builder.labels(), truth};
  if (const auto smoothing = static_cast<float>(spec.label_smoothing); smoothing > 0) {
    inputs[2] = builder.apply(ops::weighted_sum(1 - smoothing, smoothing),
                              {truth, builder.apply(ops::fill(type.shape, 0.5F), {})});
  }
  if (spec.is_weighted()) inputs.push_back(add_class_weights(builder, task, type.columns()));
  const OpPtr op =
      ops::point_loss(ops::PointLossKind::logistic, 1.0F / static_cast<float>(type.columns()));
  const ValueId loss = builder.metric({"loss"}, builder.apply(op, inputs));
  builder.metric({"accuracy"},
                 add_mean_loss(builder, ops::PointLossKind::agreement, logits, truth));
  if (!builder.is_training()) builder.program().output(output::truth, truth);
  return loss;
}

void choose_class_scoring(TaskBuilder& task, int64_t classes) {
  const ClassSpec& spec = task.spec().classes;
  const std::string& select_by = task.job.train.select_by;
  if (spec.top_k > classes) {
    task.keys().fail_at("top_k", fmt::format("top_k = {}, but there are only {} classes; lower it",
                                             spec.top_k, classes));
  }
  task.graph.scoring.top_k = spec.top_k;
  const bool is_usual = classes == 2 || spec.multi_label || spec.is_weighted();
  task.graph.scoring.ranking = task.keys().flag("auroc", is_usual) || select_by == "auroc" ||
                               select_by == "average_precision";
}

ValueId add_next_token_scores(Builder& builder, TaskBuilder& task, ValueId tokens) {
  NetworkSpec& network = task.main_network();
  task.use(builder, network);
  const ValueId logits =
      task.run(builder, network, tokens, {.vocabulary = task.data.classes, .ends_in_softmax = true})
          .value;
  const Shape shape = builder.type(logits).shape;
  if (shape.size() != 3) {
    task.refuse_output(
        network, fmt::format("the network must end in scores at each place of the text, but it "
                             "ends in {}; keep the sequence, and end it with a dense layer",
                             format_sample_of(builder, logits)));
  }
  require_scores(builder, task, logits, std::max<int64_t>(task.data.classes, 2),
                 "a dense layer of units");
  return logits;
}

/// Their statistics mix a window's places, so that each would see the tokens it is to predict.
void require_causal(TaskBuilder& task) {
  for (LayerSpec& layer : task.main_network().layers) {
    if (layer.type != "batch_norm" && layer.type != "group_norm") continue;
    Section(layer.table, fmt::format("layer '{}' ({})", layer.name, layer.type))
        .fail("it would show a language model the tokens that follow; use layer_norm");
  }
}

}  // namespace

void add_classification(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  NetworkSpec& network = task.main_network();
  const bool multi_label = task.spec().classes.multi_label;
  task.use(builder, network);
  const NetworkOutput result = task.run(builder, network, add_images(builder, task.job, task.data),
                                        {.ends_in_softmax = !multi_label});
  const ValueId logits = multi_label ? result.logits : result.value;
  if (builder.type(logits).shape.size() != 2) {
    task.refuse_output(network,
                       fmt::format("the network must end in one score per class, but it ends in "
                                   "{}; add flatten or global_avg_pool, and a dense layer",
                                   format_sample_of(builder, logits)));
  }
  ValueId loss = no_value;
  if (multi_label) {
    loss = add_multi_label_loss(builder, task, logits);
  } else {
    require_scores(builder, task, logits, std::max<int64_t>(task.data.classes, 2),
                   "a dense layer of units");
    loss = add_cross_entropy(builder, task, logits, builder.labels(), "samples");
    if (mode == Mode::eval) builder.program().output(output::truth, builder.labels());
  }
  if (mode == Mode::eval) builder.program().output(output::scores, logits);
  choose_class_scoring(task, builder.type(logits).columns());
  task.finish(builder, loss);
}

void add_segmentation(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  NetworkSpec& network = task.main_network();
  const ValueId images = add_images(builder, task.job, task.data);
  const ValueId labels = add_masks(builder, task.job, task.data);
  task.use(builder, network);
  const ValueId logits = task.run(builder, network, images).value;
  const Shape shape = builder.type(logits).shape;
  if (Shape(shape.begin(), shape.end() - 1) != builder.type(labels).shape) {
    task.refuse_output(
        network, fmt::format("the network ends in {}, but it must score each of the masks' {} "
                             "positions; undo its pooling with upsample or conv_transpose",
                             format_sample_of(builder, logits), format_sample_of(builder, labels)));
  }
  require_scores(builder, task, logits, 2, "a conv of channels");
  const ValueId loss = add_cross_entropy(builder, task, logits, labels, "positions");
  if (mode == Mode::eval) {
    builder.program().output(output::scores, logits);
    builder.program().output(output::truth, labels);
  }
  const int64_t positions = builder.type(labels).elements() / shape[0];
  task.finish(builder, loss, static_cast<double>(positions));
}

ValueId predict_classes(TaskBuilder& task, Builder& builder) {
  const bool multi_label = task.spec().classes.multi_label;
  task.use(builder, task.main_network());
  const NetworkOutput result =
      task.run(builder, task.main_network(), add_images(builder, task.job, task.data),
               {.ends_in_softmax = task.spec().type == "classify" && !multi_label});
  return multi_label ? result.logits : result.value;
}

void add_language_model(TaskBuilder& task, Mode mode) {
  require_causal(task);
  Builder builder = task.new_builder(mode);
  // An evaluation is one long stream in each row. In training, each epoch starts them afresh.
  if (mode == Mode::eval) {
    builder.state_period = INT64_MAX;
  } else if (task.spec().carry_state) {
    builder.state_period = task.data.rows / task.job.train.batch;
  }
  const int64_t length = task.spec().sequence_length;
  builder.program().begin_layer("input");
  const ValueId windows = builder.feed({field::tokens, {length + 1}, DType::i32});
  const ValueId tokens = builder.apply(ops::slice(1, {0, length}), {windows});
  const ValueId next = builder.apply(ops::slice(1, {1, length + 1}), {windows});
  const ValueId logits = add_next_token_scores(builder, task, tokens);
  const ValueId loss = add_cross_entropy(builder, task, logits, next, "samples");
  for (const Node& node : builder.program().nodes()) {
    if (node.op->name() != "embedding") continue;
    task.label_limit = std::min(task.label_limit, builder.type(node.inputs[1]).rows());
  }
  task.graph.scoring.perplexity = task.spec().classes.label_smoothing == 0;
  task.finish(builder, loss, static_cast<double>(length));
}

void sample_language_model(TaskBuilder& task, Builder& builder) {
  builder.state_period = INT64_MAX;
  const ValueId token = builder.feed({field::tokens, {1}, DType::i32});
  builder.program().output(output::scores, add_next_token_scores(builder, task, token));
}

}  // namespace convoy
