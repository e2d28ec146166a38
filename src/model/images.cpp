#include "convoy/model/images.h"

#include <algorithm>

#include "convoy/job/section.h"
#include "convoy/ops/augment.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"

namespace convoy {
namespace {

// The tables inside [data.augment]. Each reader checks its table against the images, fills in the
// defaults, and gives nothing where the table is absent. Random keys are left to the caller.

Section transform_table(Section& augment, const char* key, const char* example) {
  if (!augment.has(key, Tree::Kind::table)) {
    augment.fail_at(key, "'{}' must be a table, found {}; write {} = {{ {} }}", key,
                    augment.raw(key).describe(), key, example);
  }
  return augment.section(key);
}

void refuse_volumes(const Section& table, const DataShape& data) {
  if (data.image.size() == 3) return;
  table.fail(
      "this works on 2-D images, but the data holds volumes of {}; remove it, and use crop, "
      "crop_padding and flip",
      format_shape(data.image));
}

/// [low, high].
ops::Interval read_interval(Section& table, const char* key, Bounds bounds,
                            const std::vector<double>& fallback = {}) {
  const std::vector<double> ends = table.reals(key, bounds, fallback);
  if (ends.size() != 2) {
    table.fail_at(key, "'{}' has {}; give two, as [lowest, highest]", key,
                  count_of(std::ssize(ends), "value"));
  }
  if (ends[0] > ends[1]) {
    table.fail_at(key, "'{}' runs from {} down to {}; put the lowest first", key, ends[0], ends[1]);
  }
  return {ends[0], ends[1]};
}

/// [low, high], or one number for how far to go to each side of `neutral`.
ops::Interval read_spread(Section& table, const char* key, Bounds bounds, double neutral,
                          std::optional<double> fallback = {}) {
  if (table.has(key, Tree::Kind::list)) return read_interval(table, key, bounds);
  const double spread = table.real(key, {0, bounds.highest}, fallback);
  return {std::max(neutral - spread, bounds.lowest), neutral + spread};
}

/// Nothing where it would change nothing.
std::optional<ops::Interval> read_adjustment(Section& table, const char* key, Bounds bounds,
                                             double neutral) {
  const ops::Interval amount = read_spread(table, key, bounds, neutral, 0);
  if (amount.low == neutral && amount.high == neutral) return std::nullopt;
  return amount;
}

/// Jitter clamps, so a guess at the range of float pixels could wipe them out unnoticed.
double read_white(Section& table, DType pixels) {
  if (pixels != DType::f32) {
    if (!table.has("white")) return 1;
    table.fail_at(
        "white",
        "'white' is for float pixels, but these are {}, whose largest value is white; remove it",
        name_of(pixels));
  }
  if (!table.has("white")) {
    table.fail(
        "jitter clamps pixels between 0 and white, and float pixels have no fixed white; add white "
        "= 1 if they run from 0 to 1, or white = 255 if from 0 to 255");
  }
  return table.real("white", {1e-6, 1e9});
}

void check_jitter_channels(const Section& table, const ops::ColourJitter& jitter,
                           const Shape& image) {
  if (image.back() == 3) return;
  if (image.back() != 1) {
    table.fail(
        "this needs grey or RGB images, but they are {}; remove it, or convert them with "
        "--channels 3",
        format_shape(image));
  }
  if (jitter.saturation || jitter.hue) {
    const char* key = jitter.saturation ? "saturation" : "hue";
    table.fail_at(key,
                  "'{}' needs RGB images, but they are grey, of {}; remove it, and keep brightness "
                  "and contrast",
                  key, format_shape(image));
  }
}

std::optional<ops::ResizedCrop> read_resized_crop(const Builder& builder, Section& augment,
                                                  const DataShape& data) {
  if (!augment.has("resized_crop")) return std::nullopt;
  Section table = transform_table(augment, "resized_crop", "size = 224, scale = [0.08, 1]");
  table.allow({"size", "scale", "ratio", "eval_fraction"});
  refuse_volumes(table, data);
  return ops::ResizedCrop{
      .size = table.per_axis("size", 2, {1, 1e6}, Shape{data.image[0], data.image[1]}),
      .scale = read_interval(table, "scale", {1e-6, 1}, {0.08, 1}),
      .ratio = read_interval(table, "ratio", {1e-3, 1e3}, {3.0 / 4, 4.0 / 3}),
      .eval_fraction = table.real("eval_fraction", {1e-3, 1}, 1),
      .key = builder.random_key("data/augment/resized_crop")};
}

std::optional<ops::Rotation> read_rotation(const Builder& builder, Section& augment,
                                           const DataShape& data) {
  if (!augment.has("rotation")) return std::nullopt;
  Section table = transform_table(augment, "rotation", "degrees = 15");
  table.allow({"degrees", "interpolation"});
  refuse_volumes(table, data);
  return ops::Rotation{
      .degrees = read_spread(table, "degrees", {-360, 360}, 0),
      .bilinear = table.choice("interpolation", {"nearest", "bilinear"}, "nearest") == "bilinear",
      .key = builder.random_key("data/augment/rotation")};
}

std::optional<ops::ColourJitter> read_colour_jitter(const Builder& builder, Section& augment,
                                                    const DataShape& data) {
  if (!augment.has("color_jitter")) return std::nullopt;
  Section table = transform_table(augment, "color_jitter", "brightness = 0.4, contrast = 0.4");
  table.allow({"brightness", "contrast", "saturation", "hue", "white"});
  constexpr Bounds factor{0, 100};
  const ops::ColourJitter jitter{.brightness = read_adjustment(table, "brightness", factor, 1),
                                 .contrast = read_adjustment(table, "contrast", factor, 1),
                                 .saturation = read_adjustment(table, "saturation", factor, 1),
                                 .hue = read_adjustment(table, "hue", {-0.5, 0.5}, 0),
                                 .white = read_white(table, data.pixels),
                                 .key = builder.random_key("data/augment/color_jitter")};
  check_jitter_channels(table, jitter, data.image);
  return jitter;
}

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
  if (std::optional<ops::Rotation> rotation = read_rotation(builder, augment, data)) {
    distortions.push_back(ops::rotate(*rotation));
  }
  if (std::optional<ops::ColourJitter> jitter = read_colour_jitter(builder, augment, data)) {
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
  if (std::optional<ops::ResizedCrop> resized = read_resized_crop(builder, augment, data)) {
    resized->flip = job.data.augment.flip;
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
  Section keys = job.section("data");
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
  Section augment = job.section("data").section("augment");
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
  std::optional<ops::Rotation> rotation = read_rotation(builder, augment, data);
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
