#include "augment.h"

#include <algorithm>

namespace convoy {
namespace {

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

}  // namespace

std::optional<ops::ResizedCrop> read_resized_crop(Section& augment, const DataShape& data) {
  if (!augment.has("resized_crop")) return std::nullopt;
  Section table = transform_table(augment, "resized_crop", "size = 224, scale = [0.08, 1]");
  table.allow({"size", "scale", "ratio", "eval_fraction"});
  refuse_volumes(table, data);
  return ops::ResizedCrop{
      .size = table.per_axis("size", 2, {1, 1e6}, Shape{data.image[0], data.image[1]}),
      .scale = read_interval(table, "scale", {1e-6, 1}, {0.08, 1}),
      .ratio = read_interval(table, "ratio", {1e-3, 1e3}, {3.0 / 4, 4.0 / 3}),
      .eval_fraction = table.real("eval_fraction", {1e-3, 1}, 1)};
}

std::optional<ops::Rotation> read_rotation(Section& augment, const DataShape& data) {
  if (!augment.has("rotation")) return std::nullopt;
  Section table = transform_table(augment, "rotation", "degrees = 15");
  table.allow({"degrees", "interpolation"});
  refuse_volumes(table, data);
  return ops::Rotation{
      .degrees = read_spread(table, "degrees", {-360, 360}, 0),
      .bilinear = table.choice("interpolation", {"nearest", "bilinear"}, "nearest") == "bilinear"};
}

std::optional<ops::ColourJitter> read_colour_jitter(Section& augment, const DataShape& data) {
  if (!augment.has("color_jitter")) return std::nullopt;
  Section table = transform_table(augment, "color_jitter", "brightness = 0.4, contrast = 0.4");
  table.allow({"brightness", "contrast", "saturation", "hue", "white"});
  constexpr Bounds factor{0, 100};
  const ops::ColourJitter jitter{.brightness = read_adjustment(table, "brightness", factor, 1),
                                 .contrast = read_adjustment(table, "contrast", factor, 1),
                                 .saturation = read_adjustment(table, "saturation", factor, 1),
                                 .hue = read_adjustment(table, "hue", {-0.5, 0.5}, 0),
                                 .white = read_white(table, data.pixels)};
  check_jitter_channels(table, jitter, data.image);
  return jitter;
}

}  // namespace convoy
