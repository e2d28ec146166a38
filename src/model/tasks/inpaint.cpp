// Inpainting, with or without a discriminator. The hole and its target are cut from each image as
// it is used. With `captions`, the first network has a side input of that name.
#include "common/adversary.h"
#include "common/pictures.h"
#include "convoy/ops/sequences.h"
#include "erasing.h"

namespace convoy::tasks::inpaint {
namespace {

void read_captions(Section& keys, TaskSpec& spec) {
  if (!keys.has("captions", Tree::Kind::table) && !keys.flag("captions", false)) return;
  const std::string origin = keys.raw("captions").origin;
  if (!keys.has("captions", Tree::Kind::table))
    keys.table().set("captions", Tree::table()).origin = origin;
  Section captions = keys.section("captions");
  captions.allow({"units", "words", "buckets", "before"});
  captions.integer("units", positive_count, 32);
  spec.content.kind = RowContent::Kind::captions;
  spec.content.words = captions.integer("words", {1, 1e5}, 128);
  spec.content.buckets = captions.integer("buckets", positive_count, 16384);
  const std::string before = captions.has("before") ? captions.text("before") : "";
  spec.networks[0].side_inputs = {{"captions", /*skips_encoder=*/true, before, origin}};
}

float read_adversarial_weight(Section keys) {
  return static_cast<float>(keys.real("adversarial_weight", not_negative, 0.001));
}

TaskSpec read(TaskKeys& keys) {
  const bool has_adversary = keys.has_network("discriminator");
  const bool is_generator =
      !keys.has_network("model") && (has_adversary || keys.has_network("generator"));
  TaskSpec spec{
      .networks = {{.name = is_generator ? "generator" : "model"}},
      .has_optimizer_per_network = has_adversary,
      .content = {.kind = RowContent::Kind::nothing, .unit_pixels = read_point_loss(keys, "l2")},
      .makes_images = true,
      .default_metric = has_adversary ? "reconstruction" : "loss",
      .prediction = PredictionKind::picture,
      .scored_part = "holes",
      .data_keys = {"captions"}};
  read_captions(keys, spec);
  if (has_adversary) {
    spec.networks.push_back({.name = "discriminator"});
    const Adversary checked(keys, "adversarial_loss");
    read_adversarial_weight(keys);
    return spec;
  }
  for (const char* key : {"adversarial_weight", "adversarial_loss", "clip", "critic_steps"}) {
    if (keys.has(key))
      keys.fail_at(key, "'{}' needs an adversary; add [networks.discriminator]", key);
  }
  return spec;
}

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
          "a box of {} at {} must lie inside the images of {}, and leave some of them; move it or "
          "shrink it",
          format_shape(size), format_shape(corner), format_shape(extents_));
    }
  }

  ValueId cut_from(Builder& builder, ValueId images) const {
    for (int64_t i = 0; i < std::ssize(parts_); ++i) {
      images = builder.apply(ops::slice(i + 1, parts_[i]), {images});
    }
    return images;
  }

  /// `images` plus `sign` times `content` in the hole's place.
  ValueId add_to(Builder& builder, ValueId images, ValueId content, float sign) const {
    for (int64_t i = std::ssize(parts_); i > 0; --i) {
      content = builder.apply(ops::pad(i, parts_[i - 1], extents_[i - 1]), {content});
    }
    return builder.apply(ops::weighted_sum(1, sign), {images, content});
  }

 private:
  Shape extents_;
  std::vector<Range> parts_;
};

/// Gives the mean of the embeddings of each image's words.
ValueId add_captions(Builder& builder, TaskBuilder& task) {
  if (task.network(generator_network).has_layer("captions")) {
    task.keys().fail_at(
        "captions",
        "the captions' embedding is named 'captions', and so is a layer; rename that layer");
  }
  const std::string name = builder.use.prefix + "captions";
  builder.program().begin_layer(name);
  const ValueId words = add_extra(builder, task.data, field::captions);
  const Shape shape{task.job.task.content.buckets,
                    task.keys().section("captions").integer("units", positive_count)};
  const ValueId table =
      builder.parameter(name + ".weight", shape, normal(builder.random_key(name + ".weight")));
  ValueId mean = builder.apply(ops::embedding(), {words, table});
  mean = builder.apply(ops::global_average_pool(), {mean});
  mean = builder.apply(ops::discount_padding(), {mean, words});
  builder.end_layer(name, "embedding", mean);
  return mean;
}

struct Attempt {
  Hole hole;
  ValueId images;
  ValueId truth;   ///< What was in the hole.
  ValueId border;  ///< The images with 0, which is [data]'s mean, in the hole.
  NetworkOutput guess;
};

/// The builder must be using the first network, which may give the hole or the whole image.
Attempt fill_hole(Builder& builder, TaskBuilder& task) {
  require_unit_pixels(task);
  refuse_erasing(task.job, "its hole is task.box");
  const ValueId images = task.images(builder);
  const Hole hole(task, builder.type(images).shape);
  const ValueId truth = hole.cut_from(builder, images);
  const ValueId border = hole.add_to(builder, images, truth, -1);
  NetworkInputs inputs{{"input", border}};
  if (task.keys().has("captions", Tree::Kind::table))
    inputs["captions"] = add_captions(builder, task);
  NetworkOutput guess = task.apply(builder, generator_network, inputs);
  if (builder.type(guess.value) == builder.type(images)) {
    const ValueId logits = hole.cut_from(builder, guess.logits);
    guess = {guess.value == guess.logits ? logits : hole.cut_from(builder, guess.value), logits};
  }
  require_images_like(builder, task, generator_network, guess.value, truth);
  return {hole, images, truth, border, guess};
}

void build(TaskBuilder& task, Mode mode) {
  std::optional<Adversary> adversary;
  if (task.job.networks.size() > 1) adversary.emplace(task.keys(), "adversarial_loss");
  if (adversary && mode == Mode::train) {
    Builder first = task.new_builder(mode);
    task.use(first, generator_network);
    const Attempt attempt = fill_hole(first, task);
    adversary->train(first, task, {attempt.truth, prediction_of(first, task, attempt.guess)});
  }
  Builder builder = task.new_builder(mode);
  task.use(builder, generator_network);
  if (adversary) adversary->follow(builder);
  const Attempt attempt = fill_hole(builder, task);
  const Comparison result = compare(builder, task, attempt.guess, attempt.truth);
  score_pictures(builder, task, result.prediction, attempt.truth);
  if (!adversary) return task.finish(builder, builder.metric({"loss"}, result.loss));

  const ValueId fooling =
      adversary->generator_loss(builder, task, {attempt.truth, result.prediction});
  const ValueId loss = builder.apply(ops::weighted_sum(1, read_adversarial_weight(task.keys())),
                                     {result.loss, fooling});
  builder.metric({"loss"}, loss);
  builder.metric({"reconstruction"}, result.loss);
  builder.metric({"adversarial_loss"}, fooling);
  task.finish(builder, loss);
}

ValueId predict(TaskBuilder& task, Builder& builder) {
  task.use(builder, generator_network);
  const Attempt attempt = fill_hole(builder, task);
  const ValueId guess = prediction_of(builder, task, attempt.guess);
  score_pictures(builder, task, guess, attempt.truth);
  return add_picture(builder, task, attempt.hole.add_to(builder, attempt.border, guess, 1));
}

void sample(TaskBuilder& task, Builder& builder) {
  task.use(builder, generator_network);
  const Attempt attempt = fill_hole(builder, task);
  const ValueId guess = prediction_of(builder, task, attempt.guess);
  show(builder, task,
       {attempt.border, attempt.hole.add_to(builder, attempt.border, guess, 1), attempt.images});
}

void fit(TemplateDraft& draft) {
  draft.crop_to_multiple(16);
  draft.table("task").erase("box");  // The default is the middle half.
  draft.end_in_images(generator_network);
}

}  // namespace

TaskType type() {
  const std::vector<std::string> keys{
      "loss", "delta",       "box", "captions", "adversarial_weight", "adversarial_loss",
      "clip", "critic_steps"};
  return {keys, read, build, predict, sample, fit};
}

}  // namespace convoy::tasks::inpaint
