#include "convoy/model/images.h"

#include <cmath>

#include "augment.h"
#include "convoy/base/samples.h"
#include "convoy/ops/sequences.h"
#include "erasing.h"
#include "feature_inputs.h"
#include "mixing.h"

namespace convoy {
namespace {

std::vector<double> per_channel(const Section& data, const char* key, std::vector<double> values,
                                const Shape& image) {
  if (values.size() == 1) values.resize(image.back(), values[0]);
  if (std::ssize(values) != image.back()) {
    if (is_features(image)) {
      data.fail_at(key, "'{}' has {} values, but the data has {}; give one value, or one for each",
                   key, values.size(), count_of(image[0], "feature"));
    }
    data.fail_at(key,
                 "'{}' has {} values, but the images are {}; give one value, or one per channel",
                 key, values.size(), format_shape(image));
  }
  return values;
}

/// Gives the stored pixels to `op`, which [data.augment]'s `key` describes.
ValueId add_crop(Builder& builder, const OpPtr& op, ValueId stored, const Section& augment,
                 const char* key) {
  ValueIds inputs{stored};
  if (builder.is_training()) inputs.push_back(builder.slot_info());
  try {
    return builder.program().apply(op, inputs);
  } catch (const InputError& error) {
    augment.fail_at(key, error.what());
  }
}

/// Ops of (images, step info) that keep the images' shape.
using Distortions = std::vector<OpPtr>;

/// Drops the nulls of absent tables. Evaluation reads the tables too, but distorts nothing.
Distortions in_effect(const Builder& builder, Distortions distortions) {
  std::erase(distortions, nullptr);
  return builder.is_training() ? distortions : Distortions();
}

/// What follows the crop, while integer pixels still run from 0 to 1.
Distortions before_normalising(const Builder& builder, const JobSpec& job, Section& augment,
                               const DataShape& data) {
  const std::optional<ops::Warp> warp = read_warp(builder, augment, data);
  Distortions all{warp ? ops::warp(*warp) : nullptr, read_colour_jitter(builder, augment, data)};
  append(all, read_rand_augment(builder, augment, job.task, data));
  return in_effect(builder, all);
}

/// What is done in the units of the network's input.
Distortions after_normalising(const Builder& builder, const JobSpec& job, Section& augment) {
  return in_effect(builder, {read_noise(builder, augment, job.task), read_gamma(builder, augment)});
}

ValueId distort(Builder& builder, ValueId images, const Distortions& distortions) {
  for (const OpPtr& op : distortions) images = builder.apply(op, {images, builder.slot_info()});
  return images;
}

/// A transform that shows all of `x`, with its values as they are.
ops::ImageTransform whole_view(const TensorType& x) {
  return {.crop = {x.shape.begin() + 1, x.shape.end() - 1},
          .mean = std::vector(x.columns(), 0.0),
          .std = std::vector(x.columns(), 1.0)};
}

/// The crop mirrors the width itself, and the height takes a pass of its own.
ValueId add_resized_crop(Builder& builder, ops::ResizedCrop crop, const ops::Axes& flips,
                         ValueId stored, const Section& augment) {
  crop.flip = flips[2];
  const ValueId images =
      add_crop(builder, ops::resized_crop(crop), stored, augment, "resized_crop");
  if (!flips[1] || !builder.is_training()) return images;
  ops::ImageTransform mirror = whole_view(builder.type(images));
  mirror.flips[1] = true;
  mirror.key = builder.random_key("data/augment");
  return add_crop(builder, ops::load_images(mirror), images, augment, "flip");
}

/// The stored images, cropped, distorted and then normalised.
ValueId add_augmented(Builder& builder, const JobSpec& job, const DataShape& data, Section& augment,
                      const std::vector<double>& mean, const std::vector<double>& deviation) {
  const Distortions distortions = before_normalising(builder, job, augment, data);

  builder.program().begin_layer("input");
  const ValueId stored = builder.feed({field::image, data.image, data.pixels});
  if (data.pixels != DType::u8 && !data.is_windowed) builder.mark_unbounded(stored);

  ValueId images = no_value;
  if (const std::optional<ops::ResizedCrop> resized = read_resized_crop(builder, augment, data)) {
    images = add_resized_crop(builder, *resized, read_flips(job, augment, data), stored, augment);
  } else {
    // With nothing in between, the crop normalises too.
    const bool alone = distortions.empty();
    ops::ImageTransform transform = read_crop(builder, job, augment, data);
    transform.mean = alone ? mean : std::vector(mean.size(), 0.0);
    transform.std = alone ? deviation : std::vector(mean.size(), 1.0);
    images = add_crop(builder, ops::load_images(transform), stored, augment, "crop");
    if (alone) return images;
  }
  return add_normalising(builder, distort(builder, images, distortions), mean, deviation);
}

/// How values that belong to the images' positions are moved along with them.
struct Companion {
  double white = 1;   ///< load_images() divides their stored type by this, which is then undone.
  float outside = 0;  ///< They have this value beyond the edges of the stored image.
  bool may_blend = false;
};

/// Gives stored[sample, positions..., channel] the images' crop, flips, rotation and scaling.
ValueId move_with_images(Builder& builder, JobSpec& job, const DataShape& data, ValueId stored,
                         const Companion& companion) {
  Section augment = job.section("data").section("augment");
  ops::ImageTransform transform = read_crop(builder, job, augment, data);
  transform.outside = companion.outside;
  transform.mean.assign(builder.type(stored).columns(), 0);
  transform.std.assign(builder.type(stored).columns(), 1 / companion.white);
  const ValueId shown = add_crop(builder, ops::load_images(transform), stored, augment, "crop");
  std::optional<ops::Warp> warp = read_warp(builder, augment, data);
  if (!warp) return shown;
  warp->is_linear = warp->is_linear && companion.may_blend;
  warp->outside = companion.outside;
  return distort(builder, shown, in_effect(builder, {ops::warp(*warp)}));
}

}  // namespace

ValueId add_images(Builder& builder, JobSpec& job, const DataShape& data) {
  Section keys = job.section("data");
  const bool repeats_grey = job.data.grey_to_rgb && data.image.back() == 1;
  Shape image = data.image;
  if (repeats_grey) image.back() = 3;
  const std::vector<double> mean = per_channel(keys, "mean", job.data.mean, image);
  const std::vector<double> deviation = per_channel(keys, "std", job.data.std, image);
  Section augment = keys.section("augment");
  ValueId images = no_value;
  if (is_features(image)) {
    images = add_features(builder, data, mean, deviation);
  } else if (repeats_grey) {
    const ValueId grey = add_augmented(builder, job, data, augment, {0}, {1});
    images =
        add_normalising(builder, builder.apply(ops::concat(), {grey, grey, grey}), mean, deviation);
  } else {
    images = add_augmented(builder, job, data, augment, mean, deviation);
  }
  images = distort(builder, images, after_normalising(builder, job, augment));
  if (!job.task.makes_images) images = add_erasing(builder, job, images);
  return add_mixing(builder, job, data, images);
}

ValueId add_extra(Builder& builder, const DataShape& data, const char* name) {
  return builder.feed({name, data.extra.shape, data.extra.dtype});
}

ValueId add_masks(Builder& builder, JobSpec& job, const DataShape& data) {
  Section augment = job.section("data").section("augment");
  if (augment.has("resized_crop")) {
    augment.fail_at("resized_crop",
                    "'resized_crop' would blend the masks' classes; use crop and crop_padding");
  }
  // Stored as class + 1, so that the zeros which augmentation fills in stand for no class.
  const ValueId stored = add_extra(builder, data, field::mask);
  const ValueId masks = move_with_images(builder, job, data, stored, {.white = UINT16_MAX});
  return builder.apply(ops::to_labels(), {masks});
}

ValueId add_field_targets(Builder& builder, JobSpec& job, const DataShape& data) {
  ValueId targets = add_extra(builder, data, field::targets);
  const Shape& shape = data.extra.shape;
  const Shape positions(data.image.begin(), data.image.end() - 1);
  if (!targets_are_maps(data)) return targets;
  Section augment = job.section("data").section("augment");
  if (augment.has("resized_crop")) {
    augment.fail_at("resized_crop",
                    "'resized_crop' would move the images away from their targets, which are maps; "
                    "use crop and scaling");
  }
  const char* key = find_moving_key(builder, job, augment, data);
  if (key == nullptr) return targets;
  const bool has_channels = Shape(shape.begin(), shape.end() - 1) == positions;
  if (!has_channels && shape != positions) {
    augment.fail_at(key,
                    "'{}' would move the images away from their targets, which are maps of {} and "
                    "not of the images' {} positions; remove it",
                    key, format_shape(shape), format_shape(positions));
  }
  const Companion values{.outside = NAN, .may_blend = true};
  if (has_channels) return move_with_images(builder, job, data, targets, values);

  Shape with_channel = builder.type(targets).shape;
  with_channel.push_back(1);
  targets = builder.apply(ops::reshape(with_channel), {targets});
  targets = move_with_images(builder, job, data, targets, values);
  const Shape shown = builder.type(targets).shape;
  return builder.apply(ops::reshape({shown.begin(), shown.end() - 1}), {targets});
}

ValueId add_normalising(Builder& builder, ValueId x, const std::vector<double>& mean,
                        const std::vector<double>& deviation) {
  ops::ImageTransform transform = whole_view(builder.type(x));
  transform.mean = mean;
  transform.std = deviation;
  return builder.apply(ops::load_images(transform), {x});
}

}  // namespace convoy
