// Regression, and the autoencoders, whose targets are their inputs.
#include "convoy/model/images.h"
#include "convoy/ops/ops.h"
#include "tasks/common/pictures.h"

namespace convoy {
namespace {

NetworkOutput reconstruct(Builder& builder, TaskBuilder& task, ValueId images) {
  NetworkSpec& network = task.main_network();
  require_unit_pixels(task);
  task.use(builder, network);
  const NetworkOutput output = task.run(builder, network, images);
  require_images_like(builder, task, network, output.value, images);
  return output;
}

/// A map of targets would stay where it is.
void refuse_moving_images(JobSpec& job, const Shape& stored, const Shape& fed) {
  const AugmentSpec& spec = job.data.augment;
  Section data = Section(job.resolved, "top level").section("data");
  const Section augment = data.section("augment");
  const auto refuse_if = [&](bool moves, const char* key) {
    if (!moves) return;
    augment.fail_at(
        key,
        fmt::format("'{}' would move the images away from their targets, which are maps; remove it",
                    key));
  };
  refuse_if(spec.crop_padding > 0, "crop_padding");
  refuse_if(spec.flip, "flip");
  for (const char* key : {"rotation", "resized_crop"}) refuse_if(augment.has(key), key);
  refuse_if(!std::equal(stored.begin(), stored.end() - 1, fed.begin() + 1), "crop");
}

/// A normal distribution for each latent.
struct Posterior {
  ValueId mean;
  ValueId log_variance;
};

Posterior encode(Builder& builder, TaskBuilder& task, ValueId images) {
  NetworkSpec& encoder = task.job.networks[0];
  task.use(builder, encoder);
  const ValueId code = task.run(builder, encoder, images).value;
  const Shape shape = builder.type(code).shape;
  const int64_t latents =
      task.keys().integer("latents", positive_count, std::max<int64_t>(shape.back() / 2, 1));
  if (shape.size() != 2 || shape[1] != 2 * latents) {
    task.refuse_output(
        encoder,
        fmt::format("the encoder ends in {}, but it must give each latent's mean, and then each "
                    "one's log-variance; end it with a dense layer of units = {}",
                    format_sample_of(builder, code), 2 * latents));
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

/// From the standard normal distribution, summed over the latents and the slot.
ValueId add_divergence(Builder& builder, const Posterior& posterior) {
  const auto half_sum = [&](ops::PointLossKind kind, ValueId x) {
    return builder.apply(ops::point_loss(kind, 0.5F), {x, builder.labels()});
  };
  return builder.apply(ops::add(), {half_sum(ops::PointLossKind::square, posterior.mean),
                                    half_sum(ops::PointLossKind::spread, posterior.log_variance)});
}

NetworkOutput decode(Builder& builder, TaskBuilder& task, ValueId latents) {
  NetworkSpec& decoder = task.job.networks[1];
  task.use(builder, decoder);
  return task.run(builder, decoder, latents);
}

ValueId decode_prior(Builder& builder, TaskBuilder& task, const char* purpose) {
  return prediction_of(builder, task,
                       decode(builder, task, add_latent_noise(builder, task, purpose)));
}

}  // namespace

void add_regression(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  NetworkSpec& network = task.main_network();
  task.use(builder, network);
  const ValueId images = add_images(builder, task.job, task.data);
  if (task.data.extra.shape.size() > 1) {
    refuse_moving_images(task.job, task.data.image, builder.type(images).shape);
  }
  const NetworkOutput output = task.run(builder, network, images);
  const ValueId targets = add_extra(builder, task.data, field::targets);
  Shape wanted = builder.type(targets).shape;
  // Maps may be stored without their one channel.
  if (builder.type(output.value).shape.size() == wanted.size() + 1) wanted.push_back(1);
  if (builder.type(output.value).shape != wanted) {
    task.refuse_output(
        network,
        fmt::format(
            "the network ends in {}, but the targets are {}; end it with one output for each",
            format_sample_of(builder, output.value), format_sample_of(builder, targets)));
  }
  const Comparison result = compare(builder, task, output, targets);
  builder.metric({"loss"}, result.loss);
  builder.metric({"mae"},
                 add_mean_loss(builder, ops::PointLossKind::absolute, result.prediction, targets));
  builder.metric({"mse"},
                 add_mean_loss(builder, ops::PointLossKind::square, result.prediction, targets));
  task.finish(builder, result.loss);
}

ValueId predict_values(TaskBuilder& task, Builder& builder) {
  task.use(builder, task.main_network());
  const ValueId images = add_images(builder, task.job, task.data);
  return prediction_of(builder, task, task.run(builder, task.main_network(), images));
}

void add_autoencoder(TaskBuilder& task, Mode mode) {
  Builder builder = task.new_builder(mode);
  const ValueId images = add_images(builder, task.job, task.data);
  const Comparison result = compare(builder, task, reconstruct(builder, task, images), images);
  score_pictures(builder, task, result.prediction, images);
  task.finish(builder, builder.metric({"loss"}, result.loss));
}

void sample_autoencoder(TaskBuilder& task, Builder& builder) {
  const ValueId images = add_images(builder, task.job, task.data);
  show(builder, task, {images, prediction_of(builder, task, reconstruct(builder, task, images))});
}

ValueId predict_with_autoencoder(TaskBuilder& task, Builder& builder) {
  const ValueId images = add_images(builder, task.job, task.data);
  const ValueId result = prediction_of(builder, task, reconstruct(builder, task, images));
  score_pictures(builder, task, result, images);
  return add_picture(builder, task, result);
}

void add_vae(TaskBuilder& task, Mode mode) {
  require_unit_pixels(task);
  Builder builder = task.new_builder(mode);
  const ValueId images = add_images(builder, task.job, task.data);
  const Posterior posterior = encode(builder, task, images);
  const NetworkOutput output = decode(builder, task, draw_from(builder, task, posterior));
  require_images_like(builder, task, task.job.networks[1], output.value, images);

  // Both terms are sums over a sample, as in the evidence lower bound.
  const Comparison result = compare(builder, task, output, images);
  const int64_t values = builder.type(images).elements() / task.graph.micro_batch;
  const ValueId reconstruction =
      builder.apply(ops::scale(static_cast<float>(values)), {result.loss});
  const ValueId divergence = add_divergence(builder, posterior);
  const ValueId loss = builder.apply(ops::weighted_sum(1, static_cast<float>(task.spec().beta)),
                                     {reconstruction, divergence});
  builder.metric({"loss"}, loss);
  builder.metric({"reconstruction"}, reconstruction);
  builder.metric({"kl"}, divergence);
  score_pictures(builder, task, result.prediction, images);
  if (mode == Mode::eval && task.features != nullptr) {
    score_sets(builder, task, decode_prior(builder, task, "eval/prior"), images);
  }
  task.finish(builder, loss);
}

/// From the posterior's mean, so that an image always gets the same answer.
ValueId predict_with_vae(TaskBuilder& task, Builder& builder) {
  const ValueId images = add_images(builder, task.job, task.data);
  const ValueId result =
      prediction_of(builder, task, decode(builder, task, encode(builder, task, images).mean));
  score_pictures(builder, task, result, images);
  return add_picture(builder, task, result);
}

void sample_vae(TaskBuilder& task, Builder& builder) {
  show(builder, task, {decode_prior(builder, task, "sample/noise")});
}

}  // namespace convoy
