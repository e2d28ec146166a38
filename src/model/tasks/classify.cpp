// Classification: one class for each image, or with `multi_label` any number of them.
#include "common/classes.h"
#include "common/targets.h"
#include "mixing.h"

namespace convoy::tasks::classify {
namespace {

TaskSpec read(TaskKeys& keys) {
  const ClassOptions checked(keys);
  const bool multi_label = keys.flag("multi_label", false);
  if (keys.has("top_k")) keys.integer("top_k", positive_count);
  if (multi_label && keys.has("top_k")) {
    keys.fail_at("top_k", "'top_k' needs one class for each sample; remove it or multi_label");
  }
  using Kind = RowContent::Kind;
  return {.content = {.kind = multi_label ? Kind::targets : Kind::label,
                      .unit_targets = multi_label,
                      .missing_targets = multi_label},
          .default_metric = multi_label ? "average_precision" : "accuracy",
          .prediction = multi_label ? PredictionKind::any_classes : PredictionKind::one_class,
          .data_keys = {"multi_label"},
          .evaluation_keys = {"top_k", "auroc"}};
}

bool is_multi_label(TaskBuilder& task) {
  return task.keys().flag("multi_label", false);
}

ValueId predict(TaskBuilder& task, Builder& builder) {
  const NetworkOutput result =
      task.run(builder, 0, task.images(builder), {.ends_in_softmax = !is_multi_label(task)});
  return is_multi_label(task) ? result.logits : result.value;
}

ValueId add_multi_label_loss(Builder& builder, TaskBuilder& task, ValueId logits, ValueId truth) {
  const ClassOptions options(task.keys());
  const TensorType type = builder.type(logits);
  if (builder.type(truth) != type) {
    task.refuse_output(
        0, "the network ends in {}, but the targets are {}; end it with one score for each label",
        count_of(type.columns(), "score"), format_sample_of(builder, truth));
  }
  ValueIds inputs{logits, builder.labels(), truth};
  if (const auto smoothing = static_cast<float>(options.label_smoothing); smoothing > 0) {
    inputs[2] = builder.apply(ops::weighted_sum(1 - smoothing, smoothing),
                              {truth, builder.apply(ops::fill(type.shape, 0.5F), {})});
  }
  if (options.is_weighted())
    inputs.push_back(add_class_weights(builder, task, type.columns(), true));
  const OpPtr op =
      ops::point_loss(ops::PointLossKind::logistic, 1.0F / static_cast<float>(type.columns()));
  const ValueId loss = add_mean_over_known(builder, "loss", builder.apply(op, inputs));
  add_mean_over_known(builder, "accuracy",
                      add_mean_loss(builder, ops::PointLossKind::agreement, logits, truth));
  if (!builder.is_training()) builder.program().output(output::truth, truth);
  return loss;
}

void choose_scoring(TaskBuilder& task, int64_t classes) {
  Section keys = task.keys();
  const int64_t top_k = keys.has("top_k") ? keys.integer("top_k", positive_count) : 0;
  if (top_k > classes) {
    keys.fail_at("top_k", "top_k = {}, but there are only {} classes; lower it", top_k, classes);
  }
  task.graph.scoring.top_k = top_k;
  const std::string& select_by = task.job.train.select_by;
  const bool is_usual = classes == 2 || is_multi_label(task) || keys.has("class_weights");
  task.graph.scoring.ranking =
      keys.flag("auroc", is_usual) || select_by == "auroc" || select_by == "average_precision";
}

void build(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  const ValueId logits = predict(task, builder);
  if (builder.type(logits).shape.size() != 2) {
    task.refuse_output(0,
                       "the network must end in one score per class, but it ends in {}; add "
                       "flatten or global_avg_pool, and a dense layer",
                       format_sample_of(builder, logits));
  }
  ValueId loss = no_value;
  ValueId truth = no_value;
  if (is_multi_label(task)) {
    truth = mix_like_images(builder, add_extra(builder, task.data, field::targets));
    loss = add_multi_label_loss(builder, task, logits, truth);
  } else {
    require_scores(builder, task, logits, task.data.classes);
    loss = add_cross_entropy(builder, task, logits, builder.labels(), "samples");
    if (mode == Mode::eval) builder.program().output(output::truth, builder.labels());
  }
  if (mode == Mode::eval) builder.program().output(output::scores, logits);
  choose_scoring(task, builder.type(logits).columns());
  if (is_multi_label(task)) return finish_over_known(builder, task, loss, truth);
  task.finish(builder, loss);
}

}  // namespace

TaskType type() {
  const std::vector<std::string> keys{"class_weights", "label_smoothing", "multi_label", "top_k",
                                      "auroc"};
  return {keys, read, build, predict, nullptr, [](TemplateDraft& draft) { draft.fit_backbone(); }};
}

}  // namespace convoy::tasks::classify
