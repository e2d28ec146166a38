// Regression: numbers, or a map of them, for each image.
#include "common/task.h"

namespace convoy::tasks::regress {
namespace {

TaskSpec read(TaskKeys& keys) {
  return {
      .content = {.kind = RowContent::Kind::targets, .unit_targets = read_point_loss(keys, "l2")},
      .prediction = PredictionKind::values};
}

void build(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  const ValueId images = task.images(builder);
  const NetworkOutput output = task.run(builder, 0, images);
  const ValueId targets = add_field_targets(builder, task.job, task.data);
  Shape wanted = builder.type(targets).shape;
  // Maps may be stored without their one channel.
  if (builder.type(output.value).shape.size() == wanted.size() + 1) wanted.push_back(1);
  if (builder.type(output.value).shape != wanted) {
    task.refuse_output(
        0, "the network ends in {}, but the targets are {}; end it with one output for each",
        format_sample_of(builder, output.value), format_sample_of(builder, targets));
  }
  const Comparison result = compare(builder, task, output, targets);
  builder.metric({"loss"}, result.loss);
  builder.metric({"mae"},
                 add_mean_loss(builder, ops::PointLossKind::absolute, result.prediction, targets));
  builder.metric({"mse"},
                 add_mean_loss(builder, ops::PointLossKind::square, result.prediction, targets));
  task.finish(builder, result.loss);
}

ValueId predict(TaskBuilder& task, Builder& builder) {
  return prediction_of(builder, task, task.run(builder, 0, task.images(builder)));
}

}  // namespace

TaskType type() {
  return {{"loss"}, read, build, predict, nullptr, [](TemplateDraft& draft) { draft.normalise(); }};
}

}  // namespace convoy::tasks::regress
