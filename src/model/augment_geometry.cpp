// The augmentations that move positions, which masks and fields of targets must follow.
#include <algorithm>

#include "augment.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

constexpr ops::Axes all_axes{true, true, true};

bool holds_volumes(const DataShape& data) {
  return data.image.size() == 4;
}

/// Reads the names of axes. Only volumes have a depth to be mirrored or scaled.
ops::Axes read_axes(const Section& table, const char* key, const DataShape& data) {
  constexpr std::array<std::string_view, 3> names{"d", "h", "w"};
  ops::Axes axes{};
  for (const std::string& typed : table.texts(key)) {
    const auto* name = std::ranges::find(names, lowercase(trim(typed)));
    if (name == names.end()) {
      table.fail_at(key,
                    "'{}' names the axis '{}'; list some of \"d\" (a volume's depth), \"h\" (the "
                    "height) and \"w\" (the width)",
                    key, typed);
    }
    axes.at(name - names.begin()) = true;
  }
  if ((axes[0] || axes[1]) && data.image.size() == 2) {
    table.fail_at(key, "'{}' names an axis that signals of {} lack; list only \"w\"", key,
                  format_shape(data.image));
  }
  if (axes[0] && !holds_volumes(data)) {
    table.fail_at(key, "'{}' names the depth, but the images are flat, of {}; remove \"d\"", key,
                  format_shape(data.image));
  }
  return axes;
}

/// Reads the `axes` of a rotation or a scaling.
ops::Axes read_moved_axes(const Section& table, const DataShape& data) {
  if (!table.has("axes")) return all_axes;
  const ops::Axes axes = read_axes(table, "axes", data);
  if (axes == ops::Axes{}) table.fail_at("axes", "'axes' is empty; list some, or remove the table");
  return axes;
}

ops::Movement read_rotation(const Builder& builder, Section& table, const DataShape& data) {
  table.allow({"degrees", "interpolation", "p", "axes"});
  if (!holds_volumes(data) && table.has("axes")) {
    table.fail_at("axes", "'axes' is for volumes, but the images are flat, of {}; remove it",
                  format_shape(data.image));
  }
  return {.amount = read_spread(table, "degrees", {-360, 360}, 0),
          .probability = read_probability(table),
          .axes = holds_volumes(data) ? read_moved_axes(table, data) : ops::Axes{true},
          .key = builder.random_key("data/augment/rotation")};
}

ops::Movement read_scaling(const Builder& builder, Section& augment, const DataShape& data) {
  Section table = transform_table(augment, "scaling", "range = [0.7, 1.4], p = 0.2");
  table.allow({"range", "p", "axes"});
  return {.amount = read_interval(table, "range", {0.01, 100}, {0.7, 1.4}),
          .probability = read_probability(table),
          .axes = read_moved_axes(table, data),
          .key = builder.random_key("data/augment/scaling")};
}

}  // namespace

bool targets_are_maps(const DataShape& data) {
  const Shape& shape = data.extra.shape;
  if (shape.size() != 1) return shape.size() > 1;
  return shape == Shape(data.image.begin(), data.image.end() - 1);
}

ops::Axes read_flips(const JobSpec& job, const Section& augment, const DataShape& data) {
  if (augment.has("flip", Tree::Kind::boolean)) return {false, false, job.data.augment.flip};
  return read_axes(augment, "flip", data);
}

ops::ImageTransform read_crop(const Builder& builder, const JobSpec& job, Section& augment,
                              const DataShape& data) {
  const Shape whole(data.image.begin(), data.image.end() - 1);
  return {.crop = augment.per_axis("crop", whole.size(), positive_count, whole),
          .crop_padding = job.data.augment.crop_padding,
          .flips = read_flips(job, augment, data),
          .key = builder.random_key("data/augment")};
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

std::optional<ops::Warp> read_warp(const Builder& builder, Section& augment,
                                   const DataShape& data) {
  if (!augment.has("rotation") && !augment.has("scaling")) return std::nullopt;
  // The nearest pixel is torchvision's default for turning a flat image. Anything else is smooth.
  ops::Warp warp{.is_linear = holds_volumes(data) || augment.has("scaling")};
  if (augment.has("scaling")) warp.scaling = read_scaling(builder, augment, data);
  if (augment.has("rotation")) {
    Section table = transform_table(augment, "rotation", "degrees = 15");
    warp.rotation = read_rotation(builder, table, data);
    warp.is_linear = table.choice("interpolation", {"nearest", "bilinear", "trilinear"},
                                  warp.is_linear ? "bilinear" : "nearest") != "nearest";
  }
  return warp;
}

const char* find_moving_key(const Builder& builder, const JobSpec& job, Section& augment,
                            const DataShape& data) {
  const ops::ImageTransform transform = read_crop(builder, job, augment, data);
  if (transform.crop_padding > 0) return "crop_padding";
  if (transform.flips != ops::Axes{}) return "flip";
  if (augment.has("rotation")) return "rotation";
  if (augment.has("scaling")) return "scaling";
  return transform.crop != Shape(data.image.begin(), data.image.end() - 1) ? "crop" : nullptr;
}

}  // namespace convoy
