// The hole and its target are cut from each image as it is used.
#include <algorithm>

#include "convoy/model/images.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"
#include "tasks/common/adversary.h"
#include "tasks/common/pictures.h"

namespace convoy {
namespace {

/// The hole, in images of one shape.
class Hole {
 public:
  Hole(TaskBuilder& task, const Shape& images) : extents_(images.begin() + 1, images.end() - 1) {
    Section keys = task.keys();
    Section box = keys.section("box");
    box.allow({"corner", "size"});
    Shape half;
    for (const int64_t extent : extents_) half.push_back(std::max<int64_t>(extent / 2, 1));
    const Shape size = box.per_axis("size", half.size(), positive_count, half);
    for (size_t i = 0; i < half.size(); ++i)
      half[i] = std::max<int64_t>(extents_[i] - size[i], 0) / 2;
    const Shape corner = box.per_axis("corner", half.size(), any_count, half);
    for (size_t i = 0; i < half.size(); ++i) {
      parts_.push_back({corner[i], corner[i] + size[i]});
      if (parts_[i].end <= extents_[i] && size != extents_) continue;
      box.fail(
          fmt::format("a box of {} at {} must lie inside the images of {}, and leave some of them; "
                      "move it or shrink it",
                      format_shape(size), format_shape(corner), format_shape(extents_)));
    }
  }

  ValueId cut_from(Builder& builder, ValueId images) const {
    for (size_t i = 0; i < parts_.size(); ++i) {
      images = builder.apply(ops::slice(i + 1, parts_[i]), {images});
    }
    return images;
  }

  /// `images` plus `sign` times `content` in the hole's place.
  ValueId add_to(Builder& builder, ValueId images, ValueId content, float sign) const {
    for (size_t i = parts_.size(); i > 0; --i) {
      content = builder.apply(ops::pad(i, parts_[i - 1], extents_[i - 1]), {content});
    }
    return builder.apply(ops::weighted_sum(1, sign), {images, content});
  }

 private:
  Shape extents_;
  std::vector<Range> parts_;
};

int find_joining_layer(TaskBuilder& task, const CaptionSpec& captions) {
  const std::vector<LayerSpec>& layers = task.main_network().layers;
  std::vector<std::string> names;
  for (int index = 0; index < std::ssize(layers); ++index) {
    const LayerSpec& layer = layers[index];
    const bool enlarges = layer.type == "conv_transpose" || layer.type == "upsample";
    if (captions.before.empty() ? enlarges : layer.name == captions.before) return index;
    names.push_back(layer.name);
  }
  if (captions.before.empty()) return 0;
  task.keys().fail_at("captions", fmt::format("no layer is named '{}'; {}", captions.before,
                                              suggest(captions.before, names)));
}

/// The mean of the embeddings of each image's words.
NetworkSetting add_captions(Builder& builder, TaskBuilder& task) {
  const std::optional<CaptionSpec>& captions = task.spec().captions;
  if (!captions) return {};
  const std::string name = builder.use.prefix + "captions";
  if (std::ranges::count(task.main_network().layers, "captions", &LayerSpec::name) > 0) {
    task.keys().fail_at("captions", "the words' embedding is named 'captions'; rename that layer");
  }
  builder.program().begin_layer(name);
  const ValueId words = add_extra(builder, task.data, field::captions);
  const ValueId table = builder.parameter(name + ".weight", {captions->buckets, captions->units},
                                          normal(builder.random_key(name + ".weight")));
  ValueId mean = builder.apply(ops::embedding(), {words, table});
  mean = builder.apply(ops::global_average_pool(), {mean});
  mean = builder.apply(ops::discount_padding(), {mean, words});
  builder.end_layer(name, "embedding", mean);
  return {.joining_layer = find_joining_layer(task, *captions), .joined = mean};
}

struct AttemptRecord {
  Hole hole;
  ValueId images;
  ValueId truth;   ///< What was in the hole.
  ValueId border;  ///< The images with 0, which is [data]'s mean, in its place.
  NetworkOutput guess;
};

/// The builder must be using the main network, which may give the hole or the whole image.
AttemptRecord fill_hole(Builder& builder, TaskBuilder& task) {
  require_unit_pixels(task);
  const ValueId images = add_images(builder, task.job, task.data);
  const Hole hole(task, builder.type(images).shape);
  const ValueId truth = hole.cut_from(builder, images);
  const ValueId border = hole.add_to(builder, images, truth, -1);
  NetworkOutput guess = task.run(builder, task.main_network(), border, add_captions(builder, task));
  if (builder.type(guess.value) == builder.type(images)) {
    const ValueId logits = hole.cut_from(builder, guess.logits);
    guess = {guess.value == guess.logits ? logits : hole.cut_from(builder, guess.value), logits};
  }
  require_images_like(builder, task, task.main_network(), guess.value, truth);
  return {hole, images, truth, border, guess};
}

}  // namespace

void add_inpainting(TaskBuilder& task, Mode mode) {
  const std::optional<AdversarySpec>& adversary = task.spec().adversary;
  if (adversary && mode == Mode::train) {
    Builder first = task.new_builder(mode);
    task.use(first, task.main_network());
    const AttemptRecord attempt = fill_hole(first, task);
    train_discriminator(first, task, {attempt.truth, prediction_of(first, task, attempt.guess)});
  }
  Builder builder = new_generator_builder(task, mode);
  const AttemptRecord attempt = fill_hole(builder, task);
  const Comparison result = compare(builder, task, attempt.guess, attempt.truth);
  score_pictures(builder, task, result.prediction, attempt.truth);
  if (!adversary) return task.finish(builder, builder.metric({"loss"}, result.loss));

  const ValueId fooling = add_generator_loss(builder, task, {attempt.truth, result.prediction});
  const ValueId loss = builder.apply(ops::weighted_sum(1, static_cast<float>(adversary->weight)),
                                     {result.loss, fooling});
  builder.metric({"loss"}, loss);
  builder.metric({"reconstruction"}, result.loss);
  builder.metric({"adversarial_loss"}, fooling);
  task.finish(builder, loss);
}

ValueId predict_hole(TaskBuilder& task, Builder& builder) {
  task.use(builder, task.main_network());
  const AttemptRecord attempt = fill_hole(builder, task);
  const ValueId guess = prediction_of(builder, task, attempt.guess);
  score_pictures(builder, task, guess, attempt.truth);
  return add_picture(builder, task, attempt.hole.add_to(builder, attempt.border, guess, 1));
}

void sample_inpainting(TaskBuilder& task, Builder& builder) {
  task.use(builder, task.main_network());
  const AttemptRecord attempt = fill_hole(builder, task);
  const ValueId guess = prediction_of(builder, task, attempt.guess);
  show(builder, task,
       {attempt.border, attempt.hole.add_to(builder, attempt.border, guess, 1), attempt.images});
}

}  // namespace convoy
