#include "convoy/model/images.h"

#include "augment.h"
#include "convoy/ops/ops.h"

namespace convoy {
namespace {

std::vector<double> per_channel(const Section& data, const char* key, std::vector<double> values,
                                const Shape& image) {
  if (values.size() == 1) values.resize(image.back(), values[0]);
  if (std::ssize(values) != image.back()) {
    data.fail_at(key, cat('\'', key, "' has ", values.size(), " values, but the images are ",
                          format_shape(image), "; give one value, or one per channel"));
  }
  return values;
}

/// Feeds the stored pixels to `op`, which [data.augment]'s `key` describes.
ValueId add_crop(Builder& builder, const OpPtr& op, const TensorType& stored,
                 const Section& augment, const char* key) {
  ValueIds inputs{builder.program().feed(Feed::images, stored)};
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
  if (std::optional<ops::Rotation> rotation = read_rotation(augment, data)) {
    rotation->key = builder.random_key("data/augment/rotation");
    distortions.push_back(ops::rotate(*rotation));
  }
  if (std::optional<ops::ColourJitter> jitter = read_colour_jitter(augment, data)) {
    jitter->key = builder.random_key("data/augment/color_jitter");
    distortions.push_back(ops::jitter_colours(*jitter));
  }
  if (!builder.is_training()) distortions.clear();
  return distortions;
}

}  // namespace

ValueId add_images(Builder& builder, JobSpec& job, const DataShape& data) {
  Section keys = Section(job.resolved, "top level").section("data");
  const std::vector<double> mean = per_channel(keys, "mean", job.data.mean, data.image);
  const std::vector<double> deviation = per_channel(keys, "std", job.data.std, data.image);
  Section augment = keys.section("augment");
  const std::vector<OpPtr> distortions = distortions_of(builder, augment, data);

  TensorType stored{data.image, data.pixels};
  stored.shape.insert(stored.shape.begin(), job.train.micro_batch);
  Program& program = builder.program();
  program.begin_layer("input");

  ValueId images = no_value;
  if (std::optional<ops::ResizedCrop> resized = read_resized_crop(augment, data)) {
    resized->flip = job.data.augment.flip;
    resized->key = builder.random_key("data/augment/resized_crop");
    images = add_crop(builder, ops::resized_crop(*resized), stored, augment, "resized_crop");
  } else {
    // With nothing in between, the crop normalises too.
    const bool alone = distortions.empty();
    const Shape whole(data.image.begin(), data.image.end() - 1);
    const ops::ImageTransform transform{
        .crop = augment.per_axis("crop", whole.size(), positive_count, whole),
        .crop_padding = job.data.augment.crop_padding,
        .flip = job.data.augment.flip,
        .mean = alone ? mean : std::vector(mean.size(), 0.0),
        .std = alone ? deviation : std::vector(mean.size(), 1.0),
        .key = builder.random_key("data/augment")};
    images = add_crop(builder, ops::load_images(transform), stored, augment, "crop");
    if (alone) return images;
  }
  for (const OpPtr& op : distortions) images = program.apply(op, {images, builder.slot_info()});

  const Shape shown = program.type(images).shape;
  const ops::ImageTransform normalise{
      .crop = {shown.begin() + 1, shown.end() - 1}, .mean = mean, .std = deviation};
  return program.apply(ops::load_images(normalise), {images});
}

}  // namespace convoy
