// A variational autoencoder.
#include "common/pictures.h"
#include "erasing.h"

namespace convoy::tasks::vae {
namespace {

constexpr size_t encoder = 0;
constexpr size_t decoder = 1;

float read_beta(Section keys) {
  return static_cast<float>(keys.real("beta", not_negative, 1));
}

TaskSpec read(TaskKeys& keys) {
  const bool is_bce = read_point_loss(keys, "bce");
  read_beta(keys);
  return {.networks = {{.name = "encoder"}, {.name = "decoder"}},
          .content = {.kind = RowContent::Kind::nothing, .unit_pixels = is_bce},
          .makes_images = true,
          .prediction = PredictionKind::picture};
}

/// A normal distribution for each latent.
struct Posterior {
  ValueId mean;
  ValueId log_variance;
};

Posterior encode(Builder& builder, TaskBuilder& task, ValueId images) {
  const ValueId code =
      task.run(builder, encoder, add_erasing(builder, task.job, images), {.gives_posterior = true})
          .value;
  const Shape shape = builder.type(code).shape;
  const int64_t latents =
      task.keys().integer("latents", positive_count, std::max<int64_t>(shape.back() / 2, 1));
  if (shape.size() != 2 || shape[1] != 2 * latents) {
    task.refuse_output(encoder,
                       "the encoder ends in {}, but it must give each latent's mean, and then each "
                       "one's log-variance; end it with a dense layer of units = {}",
                       format_sample_of(builder, code), 2 * latents);
  }
  return {builder.apply(ops::slice(1, {0, latents}), {code}),
          builder.apply(ops::slice(1, {latents, 2 * latents}), {code})};
}

ValueId add_latent_noise(Builder& builder, TaskBuilder& task, const char* purpose) {
  const Shape shape{task.graph.micro_batch, task.keys().integer("latents", positive_count)};
  return builder.apply(ops::normal_noise(shape, builder.random_key(purpose)),
                       {builder.slot_info()});
}

ValueId draw_from(Builder& builder, TaskBuilder& task, const Posterior& posterior) {
  const ValueId noise =
      add_latent_noise(builder, task, builder.is_training() ? "noise" : "eval/noise");
  const ValueId log_deviation = builder.apply(ops::scale(0.5F), {posterior.log_variance});
  const ValueId deviation = builder.apply(ops::exp(), {log_deviation});
  return builder.apply(ops::add(),
                       {posterior.mean, builder.apply(ops::multiply(), {deviation, noise})});
}

/// The KL divergence from the standard normal distribution, summed over the latents and the
/// micro-batch.
ValueId add_divergence(Builder& builder, const Posterior& posterior) {
  const auto half_sum = [&](ops::PointLossKind kind, ValueId x) {
    return builder.apply(ops::point_loss(kind, 0.5F), {x, builder.labels()});
  };
  return builder.apply(ops::add(), {half_sum(ops::PointLossKind::square, posterior.mean),
                                    half_sum(ops::PointLossKind::spread, posterior.log_variance)});
}

ValueId decode(Builder& builder, TaskBuilder& task, ValueId latents) {
  return prediction_of(builder, task, task.run(builder, decoder, latents));
}

void build(TaskBuilder& task, Mode mode) {
  require_unit_pixels(task);
  Builder builder = task.new_builder(mode);
  const ValueId images = task.images(builder);
  const Posterior posterior = encode(builder, task, images);
  const NetworkOutput output = task.run(builder, decoder, draw_from(builder, task, posterior));
  require_images_like(builder, task, decoder, output.value, images);

  // Both terms are sums over a sample, as in the evidence lower bound.
  const Comparison result = compare(builder, task, output, images);
  const int64_t values = builder.type(images).elements() / task.graph.micro_batch;
  const ValueId reconstruction =
      builder.apply(ops::scale(static_cast<float>(values)), {result.loss});
  const ValueId divergence = add_divergence(builder, posterior);
  const ValueId loss =
      builder.apply(ops::weighted_sum(1, read_beta(task.keys())), {reconstruction, divergence});
  builder.metric({"loss"}, loss);
  builder.metric({"reconstruction"}, reconstruction);
  builder.metric({"kl"}, divergence);
  score_pictures(builder, task, result.prediction, images);
  if (mode == Mode::eval && task.features != nullptr) {
    const ValueId prior = add_latent_noise(builder, task, "eval/prior");
    score_sets(builder, task, decode(builder, task, prior), images);
  }
  task.finish(builder, loss);
}

/// It decodes the posterior's mean, so that an image always gets the same prediction.
ValueId predict(TaskBuilder& task, Builder& builder) {
  const ValueId images = task.images(builder);
  const ValueId result = decode(builder, task, encode(builder, task, images).mean);
  score_pictures(builder, task, result, images);
  return add_picture(builder, task, result);
}

void sample(TaskBuilder& task, Builder& builder) {
  show(builder, task, {decode(builder, task, add_latent_noise(builder, task, "sample/noise"))});
}

/// The decoder starts from a quarter of the image's size.
void fit(TemplateDraft& draft) {
  draft.crop_to_multiple(4);
  Tree& reshape = draft.first_of_type(decoder, "reshape");
  Shape shape = draft.sides_over(4);
  shape.push_back(reshape.at("shape").items().back().integer());
  reshape.set("shape", Tree::list_of(shape));
  Tree* dense = &reshape;
  while (!dense->has("units")) --dense;
  dense->set("units", element_count(shape));
  draft.end_in_images(decoder);
}

}  // namespace

TaskType type() {
  return {{"loss", "delta", "beta", "latents", "features"}, read, build, predict, sample, fit};
}

}  // namespace convoy::tasks::vae
