// The augmentations that change values, and leave each position where it is.
#include "augment.h"

namespace convoy {
namespace {

/// Nothing where it would change nothing.
std::optional<ops::Interval> read_adjustment(Section& table, const char* key, Bounds bounds,
                                             double neutral) {
  const ops::Interval amount = read_spread(table, key, bounds, neutral, 0);
  if (amount.low == neutral && amount.high == neutral) return std::nullopt;
  return amount;
}

void check_jitter_channels(const Section& table, const ops::ColourJitter& jitter,
                           const Shape& image) {
  require_grey_or_rgb(table, image);
  if (image.back() == 1 && (jitter.saturation || jitter.hue)) {
    const char* key = jitter.saturation ? "saturation" : "hue";
    table.fail_at(key,
                  "'{}' needs RGB images, but they are grey, of {}; remove it, and keep brightness "
                  "and contrast",
                  key, format_shape(image));
  }
}

}  // namespace

OpPtr read_colour_jitter(const Builder& builder, Section& augment, const DataShape& data) {
  if (!augment.has("color_jitter")) return nullptr;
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
  return ops::jitter_colours(jitter);
}

OpPtr read_noise(const Builder& builder, Section& augment, const TaskSpec& task) {
  if (!augment.has("noise")) return nullptr;
  Section table = transform_table(augment, "noise", "std = [0, 0.1], p = 0.1");
  table.allow({"std", "p"});
  if (task.content.unit_pixels) {
    table.fail(
        "the images are also the targets, which bce needs between 0 and 1, and noise would take "
        "them beyond; remove it, or set task.loss = \"l2\"");
  }
  constexpr Bounds deviations{0, 1e9};
  ops::Interval deviation;
  if (table.has("std") && !table.has("std", Tree::Kind::list)) {
    deviation.low = deviation.high = table.real("std", deviations);
  } else {
    deviation = read_interval(table, "std", deviations, {0, 0.1});
  }
  return ops::add_noise(
      {deviation, read_probability(table), builder.random_key("data/augment/noise")},
      builder.random_key("data/augment/noise/values"));
}

OpPtr read_gamma(const Builder& builder, Section& augment) {
  if (!augment.has("gamma")) return nullptr;
  Section table = transform_table(augment, "gamma", "range = [0.7, 1.5], p = 0.3");
  table.allow({"range", "p"});
  return ops::adjust_gamma({read_interval(table, "range", {0.01, 100}, {0.7, 1.5}),
                            read_probability(table), builder.random_key("data/augment/gamma")});
}

}  // namespace convoy
