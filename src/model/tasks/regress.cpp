// Regression: numbers, or a map of them, for each image.
#include "common/targets.h"
#include "convoy/graph/target_scaling.h"
#include "convoy/ops/targets.h"
#include "mixing.h"

namespace convoy::tasks::regress {
namespace {

/// The resolved job gets no default, since leaving the key out differs from setting it to false: a
/// new run then refuses targets that are far from unit scale.
bool is_standardised(Section keys) {
  return keys.has("standardize") && keys.flag("standardize", false);
}

TaskSpec read(TaskKeys& keys) {
  const bool is_bce = read_point_loss(keys, "l2");
  if (is_standardised(keys) && is_bce) {
    keys.fail_at("standardize",
                 "\"bce\" needs targets from 0 to 1, and standardised ones are not; remove "
                 "'standardize', or set loss = \"l2\"");
  }
  return {.content = {.kind = RowContent::Kind::targets,
                      .unit_targets = is_bce,
                      .missing_targets = true},
          .prediction = PredictionKind::values};
}

/// Applies one of the ops between own and standard units to `x`, if the job standardises.
ValueId rescale(Builder& builder, TaskBuilder& task, const OpPtr& op, ValueId x, int64_t targets) {
  if (!is_standardised(task.keys())) return x;
  const VariableId scaling =
      builder.declare({target_scaling_variable, {2, targets}, Variable::Role::state});
  return builder.apply(op, {x, builder.read(scaling)});
}

ValueId in_own_units(Builder& builder, TaskBuilder& task, ValueId prediction) {
  return rescale(builder, task, ops::unstandardise(), prediction,
                 builder.type(prediction).columns());
}

/// Standardised targets lie on both sides of 0, and beyond 1.
void refuse_bounded_output(TaskBuilder& task, const std::string& last) {
  if (!is_standardised(task.keys()) || !is_among(last, {"relu", "sigmoid", "tanh"})) {
    return;
  }
  task.refuse_output(
      0, "the network ends in {}, which cannot reach standardised targets; remove that layer",
      last);
}

/// Training sums them on the device. Evaluation leaves them to the host, which scores each target.
void add_errors(Builder& builder, ValueId values, ValueId targets) {
  using Kind = ops::PointLossKind;
  if (builder.is_training()) {
    add_mean_over_known(builder, "mae", add_mean_loss(builder, Kind::absolute, values, targets));
    add_mean_over_known(builder, "mse", add_mean_loss(builder, Kind::square, values, targets));
  } else {
    builder.program().output(output::values, values);
    builder.program().output(output::targets, targets);
  }
}

void build(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  const ValueId images = task.images(builder);
  const NetworkOutput output = task.run(builder, 0, images);
  const ValueId targets = mix_like_images(builder, add_field_targets(builder, task.job, task.data));
  Shape wanted = builder.type(targets).shape;
  // Maps may be stored without their one channel.
  if (builder.type(output.value).shape.size() == wanted.size() + 1) wanted.push_back(1);
  if (builder.type(output.value).shape != wanted) {
    task.refuse_output(
        0, "the network ends in {}, but the targets are {}; end it with one output for each",
        format_sample_of(builder, output.value), format_sample_of(builder, targets));
  }
  refuse_bounded_output(task, output.last_type);
  const ValueId standard = rescale(builder, task, ops::standardise(), targets, wanted.back());
  const Comparison result = compare(builder, task, output, standard);
  add_mean_over_known(builder, "loss", result.loss);
  add_errors(builder, in_own_units(builder, task, result.prediction), targets);
  finish_over_known(builder, task, result.loss, targets);
}

ValueId predict(TaskBuilder& task, Builder& builder) {
  const NetworkOutput output = task.run(builder, 0, task.images(builder));
  return in_own_units(builder, task, prediction_of(builder, task, output));
}

}  // namespace

TaskType type() {
  const std::vector<std::string> keys{"loss", "delta", "standardize"};
  return {keys, read, build, predict, nullptr, [](TemplateDraft& draft) { draft.fit_backbone(); }};
}

}  // namespace convoy::tasks::regress
