// An autoencoder, whose targets are its inputs.
#include "common/pictures.h"
#include "erasing.h"

namespace convoy::tasks::autoencoder {
namespace {

TaskSpec read(TaskKeys& keys) {
  return {
      .content = {.kind = RowContent::Kind::nothing, .unit_pixels = read_point_loss(keys, "l2")},
      .makes_images = true,
      .prediction = PredictionKind::picture};
}

NetworkOutput reconstruct(Builder& builder, TaskBuilder& task, ValueId images) {
  require_unit_pixels(task);
  NetworkOutput output = task.run(builder, 0, add_erasing(builder, task.job, images));
  require_images_like(builder, task, 0, output.value, images);
  return output;
}

void build(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  const ValueId images = task.images(builder);
  const Comparison result = compare(builder, task, reconstruct(builder, task, images), images);
  score_pictures(builder, task, result.prediction, images);
  task.finish(builder, builder.metric({"loss"}, result.loss));
}

ValueId predict(TaskBuilder& task, Builder& builder) {
  const ValueId images = task.images(builder);
  const ValueId result = prediction_of(builder, task, reconstruct(builder, task, images));
  score_pictures(builder, task, result, images);
  return add_picture(builder, task, result);
}

void sample(TaskBuilder& task, Builder& builder) {
  const ValueId images = task.images(builder);
  show(builder, task, {images, prediction_of(builder, task, reconstruct(builder, task, images))});
}

void fit(TemplateDraft& draft) {
  draft.crop_to_multiple(4);
  draft.end_in_images(0);
}

}  // namespace

TaskType type() {
  return {{"loss", "delta"}, read, build, predict, sample, fit};
}

}  // namespace convoy::tasks::autoencoder
