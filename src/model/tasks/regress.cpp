// Regression: numbers, or a map of them, for each image.
#include "common/task.h"

namespace convoy::tasks::regress {
namespace {

TaskSpec read(TaskKeys& keys) {
  return {
      .content = {.kind = RowContent::Kind::targets, .unit_targets = read_point_loss(keys, "l2")},
      .prediction = PredictionKind::values};
}

/// A map of targets would stay where it is.
void refuse_moving_images(JobSpec& job, const Shape& stored, const Shape& fed) {
  const AugmentSpec& spec = job.data.augment;
  const Section augment = job.section("data").section("augment");
  const auto refuse_if = [&](bool moves, const char* key) {
    if (!moves) return;
    augment.fail_at(
        key, "'{}' would move the images away from their targets, which are maps; remove it", key);
  };
  refuse_if(spec.crop_padding > 0, "crop_padding");
  refuse_if(spec.flip, "flip");
  for (const char* key : {"rotation", "resized_crop"}) refuse_if(augment.has(key), key);
  refuse_if(!std::equal(stored.begin(), stored.end() - 1, fed.begin() + 1), "crop");
}

void build(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  const ValueId images = task.images(builder);
  if (task.data.extra.shape.size() > 1) {
    refuse_moving_images(task.job, task.data.image, builder.type(images).shape);
  }
  const NetworkOutput output = task.run(builder, 0, images);
  const ValueId targets = add_extra(builder, task.data, field::targets);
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
