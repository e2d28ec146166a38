// Segmentation: a class for each position of an image or a volume.
#include "common/classes.h"

namespace convoy::tasks::segment {
namespace {

double read_dice_weight(Section keys) {
  return keys.has("dice_weight") ? keys.real("dice_weight", {0, 1e6}) : 0;
}

/// Returns the Dice term of the micro-batch's loss, or no_value if the job has none. Each sample
/// weighs in it what its positions weigh in the cross-entropy, so the two share their divisor.
ValueId add_dice_loss(Builder& builder, TaskBuilder& task, ValueId logits, ValueId labels) {
  const double weight = read_dice_weight(task.keys());
  if (weight == 0) return no_value;
  ValueIds inputs{logits, labels};
  if (ClassOptions(task.keys()).is_weighted()) {
    inputs.push_back(add_class_weights(builder, task, builder.type(logits).columns(), false));
  }
  const ValueId losses = builder.apply(ops::dice_loss(), inputs);
  return builder.apply(ops::sum_rows(static_cast<float>(weight)), {losses});
}

TaskSpec read(TaskKeys& keys) {
  const ClassOptions checked(keys);
  read_dice_weight(keys);
  RowContent masks{.kind = RowContent::Kind::mask};
  if (keys.has("ignore_index")) masks.ignored = keys.integer("ignore_index", {-1e9, 1e9});
  return {.content = masks,
          .default_metric = "mean_iou",
          .prediction = PredictionKind::mask,
          .data_keys = {"ignore_index"}};
}

void build(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  const ValueId images = task.images(builder);
  const ValueId labels = add_masks(builder, task.job, task.data);
  const ValueId logits = task.run(builder, 0, images).value;
  const Shape shape = builder.type(logits).shape;
  if (Shape(shape.begin(), shape.end() - 1) != builder.type(labels).shape) {
    task.refuse_output(0,
                       "the network ends in {}, but it must score each of the masks' {} positions; "
                       "undo its pooling with upsample or conv_transpose",
                       format_sample_of(builder, logits), format_sample_of(builder, labels));
  }
  require_scores(builder, task, logits, 2, "a conv of channels");
  const ValueId dice = add_dice_loss(builder, task, logits, labels);
  const ValueId loss = add_cross_entropy(builder, task, logits, labels, "positions", dice);
  // Only the whole batch tells how many positions have a class.
  if (!task.keys().has("class_weights"))
    builder.phase().divisor = task.graph.find_variable("positions");
  if (mode == Mode::eval) {
    builder.program().output(output::scores, logits);
    builder.program().output(output::truth, labels);
  }
  const int64_t positions = builder.type(labels).elements() / shape[0];
  task.finish(builder, loss, static_cast<double>(positions));
}

ValueId predict(TaskBuilder& task, Builder& builder) {
  return task.run(builder, 0, task.images(builder)).value;
}

void fit(TemplateDraft& draft) {
  draft.crop_to_multiple(4);
  draft.normalise();
}

}  // namespace

TaskType type() {
  return {{"class_weights", "label_smoothing", "ignore_index", "dice_weight"},
          read,
          build,
          predict,
          nullptr,
          fit};
}

}  // namespace convoy::tasks::segment
