#include "convoy/model/images.h"

#include "augment.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"

namespace convoy {
namespace {

std::vector<double> per_channel(const Section& data, const char* key, std::vector<double> values,
                                const Shape& image) {
  if (values.size() == 1) values.resize(image.back(), values[0]);
  if (std::ssize(values) != image.back()) {
    data.fail_at(key,
                 "'{}' has {} values, but the images are {}; give one value, or one per channel",
                 key, values.size(), format_shape(image));
  }
  return values;
}

/// With a mean and a deviation still to be set.
ops::ImageTransform read_crop(const Builder& builder, const JobSpec& job, Section& augment,
                              const DataShape& data) {
  const Shape whole(data.image.begin(), data.image.end() - 1);
  return {.crop = augment.per_axis("crop", whole.size(), positive_count, whole),
          .crop_padding = job.data.augment.crop_padding,
          .flip = job.data.augment.flip,
          .key = builder.random_key("data/augment")};
}

std::optional<ops::Rotation> read_keyed_rotation(const Builder& builder, Section& augment,
                                                 const DataShape& data) {
  std::optional<ops::Rotation> rotation = read_rotation(augment, data);
  if (rotation) rotation->key = builder.random_key("data/augment/rotation");
  return rotation;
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

/// The ops between cropping and normalising. Evaluation has none.
std::vector<OpPtr> distortions_of(Builder& builder, Section& augment, const DataShape& data) {
  std::vector<OpPtr> distortions;
  if (std::optional<ops::Rotation> rotation = read_keyed_rotation(builder, augment, data)) {
    distortions.push_back(ops::rotate(*rotation));
  }
  if (std::optional<ops::ColourJitter> jitter = read_colour_jitter(augment, data)) {
    jitter->key = builder.random_key("data/augment/color_jitter");
    distortions.push_back(ops::jitter_colours(*jitter));
  }
  if (!builder.is_training()) distortions.clear();
  return distortions;
}

/// The stored images, augmented and then normalised. `keys` is [data].
ValueId add_augmented(Builder& builder, const JobSpec& job, const DataShape& data, Section& keys,
                      const std::vector<double>& mean, const std::vector<double>& deviation) {
  Section augment = keys.section("augment");
  const std::vector<OpPtr> distortions = distortions_of(builder, augment, data);

  Program& program = builder.program();
  program.begin_layer("input");
  const ValueId stored = builder.feed({field::image, data.image, data.pixels});
  if (data.pixels != DType::u8 && !data.is_windowed) builder.mark_unbounded(stored);

  ValueId images = no_value;
  if (std::optional<ops::ResizedCrop> resized = read_resized_crop(augment, data)) {
    resized->flip = job.data.augment.flip;
    resized->key = builder.random_key("data/augment/resized_crop");
    images = add_crop(builder, ops::resized_crop(*resized), stored, augment, "resized_crop");
  } else {
    // With nothing in between, the crop normalises too.
    const bool alone = distortions.empty();
    ops::ImageTransform transform = read_crop(builder, job, augment, data);
    transform.mean = alone ? mean : std::vector(mean.size(), 0.0);
    transform.std = alone ? deviation : std::vector(mean.size(), 1.0);
    images = add_crop(builder, ops::load_images(transform), stored, augment, "crop");
    if (alone) return images;
  }
  for (const OpPtr& op : distortions) images = program.apply(op, {images, builder.slot_info()});

  return add_normalising(builder, images, mean, deviation);
}

}  // namespace

ValueId add_images(Builder& builder, JobSpec& job, const DataShape& data) {
  Section keys = Section(job.resolved, "top level").section("data");
  const bool repeats_grey = job.data.grey_to_rgb && data.image.back() == 1;
  Shape image = data.image;
  if (repeats_grey) image.back() = 3;
  const std::vector<double> mean = per_channel(keys, "mean", job.data.mean, image);
  const std::vector<double> deviation = per_channel(keys, "std", job.data.std, image);
  if (!repeats_grey) return add_augmented(builder, job, data, keys, mean, deviation);
  const ValueId grey = add_augmented(builder, job, data, keys, {0}, {1});
  return add_normalising(builder, builder.apply(ops::concat(), {grey, grey, grey}), mean,
                         deviation);
}

ValueId add_extra(Builder& builder, const DataShape& data, const char* name) {
  return builder.feed({name, data.extra.shape, data.extra.dtype});
}

ValueId add_masks(Builder& builder, JobSpec& job, const DataShape& data) {
  Section keys = Section(job.resolved, "top level").section("data");
  Section augment = keys.section("augment");
  if (augment.has("resized_crop")) {
    augment.fail_at("resized_crop",
                    "'resized_crop' would blend the masks' classes; use crop and crop_padding");
  }
  // Stored as class + 1, so that the zeros which augmentation fills in stand for no class.
  ops::ImageTransform transform = read_crop(builder, job, augment, data);
  transform.mean = {0};
  transform.std = {1.0 / UINT16_MAX};
  ValueId masks = add_crop(builder, ops::load_images(transform),
                           add_extra(builder, data, field::mask), augment, "crop");
  std::optional<ops::Rotation> rotation = read_keyed_rotation(builder, augment, data);
  if (rotation && builder.is_training()) {
    rotation->bilinear = false;
    masks = builder.apply(ops::rotate(*rotation), {masks, builder.slot_info()});
  }
  return builder.apply(ops::to_labels(), {masks});
}

ValueId add_normalising(Builder& builder, ValueId x, const std::vector<double>& mean,
                        const std::vector<double>& deviation) {
  const Shape shape = builder.type(x).shape;
  const Shape whole(shape.begin() + 1, shape.end() - 1);
  return builder.apply(ops::load_images({.crop = whole, .mean = mean, .std = deviation}), {x});
}

}  // namespace convoy
