#include "preprocess.h"

#include <fmt/ranges.h>

#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/record.h"
#include "convoy/convert/scaled_case.h"
#include "convoy/io/image/alpha.h"
#include "convoy/io/image/resize.h"

namespace convoy {
namespace {

using Lengths = std::array<double, 3>;

/// How an image comes to its size: its centred `part` is `scaled`, and then cut or padded to
/// `size`.
struct Scaling {
  Extents part;
  Extents scaled;
  Extents size;
};

std::string fit_for(const Preprocessing& steps, const ImageFormat& format) {
  if (!steps.fit.empty()) return steps.fit;
  return format.is_volume() ? "pad" : "crop";
}

Extents asked_extents(const Shape& size, const ImageFormat& format) {
  if (size.size() == 1) return {format.is_volume() ? size[0] : 1, size[0], size[0]};
  if (size.size() != format.extents().size()) {
    throw InputError("it is {} of {}; give --size as N or {}",
                     format.is_volume() ? "a volume" : "a flat image",
                     format_shape(format.extents()), format.is_volume() ? "DxHxW" : "HxW");
  }
  return {format.is_volume() ? size[0] : 1, size[size.size() - 2], size.back()};
}

int64_t nearest_extent(double length, int64_t limit) {
  return std::lround(std::clamp(length, 1.0, static_cast<double>(limit)));
}

/// Scales it, keeping its true proportions, until it covers `size` and is cropped, or until it just
/// fits inside.
Scaling scaling_to(const ImageOutline& image, const Extents& size, bool covers) {
  const Extents found = extents_of(image.format);
  const Lengths spacing = image.spacing[0] > 0 ? image.spacing : Lengths{1, 1, 1};
  const size_t first_axis = image.format.is_volume() ? 0 : 1;
  std::vector<double> new_spacings;
  for (size_t axis = first_axis; axis < 3; ++axis) {
    new_spacings.push_back(static_cast<double>(found[axis]) * spacing[axis] /
                           static_cast<double>(size[axis]));
  }
  const double new_spacing =
      covers ? std::ranges::min(new_spacings) : std::ranges::max(new_spacings);
  Extents part = found;
  Extents scaled = size;
  for (size_t axis = first_axis; axis < 3; ++axis) {
    const double ratio = new_spacing / spacing[axis];
    if (covers) {
      part[axis] = nearest_extent(static_cast<double>(size[axis]) * ratio, found[axis]);
    } else {
      scaled[axis] = nearest_extent(static_cast<double>(found[axis]) / ratio, size[axis]);
    }
  }
  return {part, scaled, size};
}

Extents resampled_extents(const ImageOutline& image, const std::vector<double>& spacing) {
  if (image.spacing[0] <= 0) {
    throw InputError(
        "it has no voxel spacing, which only NIfTI, ImageJ and OME volumes record; leave out "
        "--spacing");
  }
  const Extents found = extents_of(image.format);
  Extents size = found;
  for (size_t axis = image.format.is_volume() ? 0 : 1; axis < 3; ++axis) {
    const double length = static_cast<double>(found[axis]) * image.spacing[axis];
    size[axis] =
        nearest_extent(length / spacing[axis % spacing.size()], input_limit::sample_values);
  }
  return size;
}

Scaling scaling_for(const ImageOutline& image, const Preprocessing& steps) {
  const Extents found = extents_of(image.format);
  const Extents resampled = steps.spacing.empty() ? found : resampled_extents(image, steps.spacing);
  if (steps.size.empty()) return {found, resampled, resampled};
  const Extents size = asked_extents(steps.size, image.format);
  const std::string fit = fit_for(steps, image.format);
  if (fit == "stretch") return {found, size, size};
  if (steps.spacing.empty()) return scaling_to(image, size, fit == "crop");
  if (fit == "crop" || std::ranges::equal(resampled, size, std::less_equal())) {
    return {found, resampled, size};
  }
  throw InputError(
      "resampled to --spacing it is {}, so --size would cut it; raise --size or --spacing, or give "
      "--fit crop",
      format_shape({resampled.begin(), resampled.end()}));
}

/// For each position of the result along one `axis`, the nearest among `found`; -1 in the padding.
std::vector<int64_t> nearest_positions(const Scaling& scaling, size_t axis, int64_t found) {
  const int64_t part = scaling.part[axis];
  const int64_t scaled = scaling.scaled[axis];
  std::vector<int64_t> positions(scaling.size[axis], -1);
  for (int64_t i = 0; i < scaling.size[axis]; ++i) {
    const int64_t before_cut = i + (scaled - scaling.size[axis]) / 2;
    if (before_cut < 0 || before_cut >= scaled) continue;
    positions[i] = (found - part) / 2 + (2 * before_cut + 1) * part / (2 * scaled);
  }
  return positions;
}

void require_grey_or_colour(int64_t channels, const Preprocessing& steps) {
  if (steps.channels == 0 || channels == 1 || channels == 3) return;
  throw InputError("it has {} channels, which are neither grey nor colour; leave out --channels",
                   channels);
}

/// With the same numbers, whatever the type was.
Image as_reals(Image image) {
  image.is_measurement = true;
  return widened(std::move(image), DType::f32);
}

Image windowed(Image image, double low, double high) {
  image = as_reals(std::move(image));
  for (int64_t i = 0, count = image.format.values(); i < count; ++i) {
    image.set_value(i,
                    static_cast<float>(std::clamp((image.value(i) - low) / (high - low), 0., 1.)));
  }
  return image;
}

/// Each channel on its own. A constant one becomes 0.
Image z_scored(Image image) {
  image = as_reals(std::move(image));
  const int64_t count = image.format.values();
  const int64_t step = image.format.channels;
  const double share = static_cast<double>(step) / static_cast<double>(count);
  for (int64_t channel = 0; channel < step; ++channel) {
    double sum = 0;
    for (int64_t i = channel; i < count; i += step) sum += image.value(i) - image.value(channel);
    const double mean = image.value(channel) + sum * share;
    double squares = 0;
    for (int64_t i = channel; i < count; i += step) squares += std::pow(image.value(i) - mean, 2);
    const double scale = squares > 0 ? 1 / std::sqrt(squares * share) : 0;
    for (int64_t i = channel; i < count; i += step) {
      image.set_value(i, static_cast<float>((image.value(i) - mean) * scale));
    }
  }
  return image;
}

/// Black, or air in a CT scan, or a z-scored background.
float background_of(const Image& image) {
  float lowest = 0;
  if (image.format.type != DType::f32) return lowest;
  for (int64_t i = 0, count = image.format.values(); i < count; ++i) {
    lowest = std::min(lowest, image.value(i));
  }
  return lowest;
}

}  // namespace

Image preprocessed(Image image, const Preprocessing& steps) {
  ensure(!image.alpha, "transparency is dealt with first");
  require_grey_or_colour(image.format.channels, steps);
  if (steps.channels == 1) image = with_channels(std::move(image), 1);
  if (!steps.window.empty()) image = windowed(std::move(image), steps.window[0], steps.window[1]);
  const Scaling scaling = scaling_for(image, steps);
  if (!steps.size.empty() || !steps.spacing.empty())
    image = resized(image, scaling.part, scaling.scaled);
  if (steps.z_score) image = z_scored(std::move(image));
  if (!steps.size.empty()) {
    const float fill = background_of(image);
    image = centred(std::move(image), scaling.size, fill);
  }
  if (steps.channels == 3) image = with_channels(std::move(image), 3);
  return image;
}

ImageFormat preprocessed_format(const ImageOutline& image, const Preprocessing& steps) {
  ImageFormat format = image.format;
  require_grey_or_colour(format.channels, steps);
  const Extents size = scaling_for(image, steps).size;
  if (format.is_volume()) format.depth = size[0];
  format.height = size[1];
  format.width = size[2];
  if (steps.channels > 0) format.channels = steps.channels;
  if (!steps.window.empty() || steps.z_score) format.type = DType::f32;
  check_pixel_count(format);
  return format;
}

std::vector<uint16_t> preprocessed_mask(std::vector<uint16_t> mask, const ImageOutline& image,
                                        const Preprocessing& steps) {
  if (steps.size.empty() && steps.spacing.empty()) return mask;
  const Scaling scaling = scaling_for(image, steps);
  const Extents found = extents_of(image.format);
  const std::vector<int64_t> lines = nearest_positions(scaling, 1, found[1]);
  const std::vector<int64_t> columns = nearest_positions(scaling, 2, found[2]);
  std::vector<uint16_t> result;
  result.reserve(scaling.size[0] * scaling.size[1] * scaling.size[2]);
  for (const int64_t z : nearest_positions(scaling, 0, found[0])) {
    for (const int64_t y : lines) {
      for (const int64_t x : columns)
        result.push_back(z < 0 || y < 0 || x < 0 ? 0 : mask[(z * found[1] + y) * found[2] + x]);
    }
  }
  return result;
}

Lengths preprocessed_spacing(const ImageOutline& image, const Preprocessing& steps) {
  const std::vector<double>& asked = steps.spacing;
  if (!asked.empty()) return {asked[0], asked[1 % asked.size()], asked[2 % asked.size()]};
  return steps.size.empty() ? image.spacing : Lengths{};
}

bool is_same_spacing(const Lengths& first, const Lengths& second) {
  const auto is_close = [](double a, double b) { return std::abs(a - b) <= 0.01 * a; };
  return std::ranges::equal(first, second, is_close);
}

std::string describe_spacing(const Lengths& spacing) {
  return fmt::format("{:.4g}", fmt::join(spacing, "x"));
}

ScaledCase scale_case(Image image, const Tree& preprocessing) {
  Preprocessing steps = read_preprocessing_record(preprocessing);
  if (!steps.spacing.empty() && steps.fit != "stretch") steps.fit = "crop";  // It may be larger.
  const Scaling scaling = scaling_for(image, steps);
  const Extents own = extents_of(image.format);
  const Lengths spacing = preprocessed_spacing(image, steps);
  if (!steps.spacing.empty() && positions_in(scaling.scaled) == 1 && positions_in(own) > 1) {
    throw InputError(
        "it has voxels of {}, so at the training data's {} only one would be left; save it "
        "with its spacing in the same unit",
        describe_spacing(image.spacing), describe_spacing(spacing));
  }
  Extents padded{};
  Box part;
  for (size_t axis = 0; axis < 3; ++axis) {
    // All of the image is scaled as the part that `convert` would keep.
    part.size[axis] = nearest_extent(static_cast<double>(own[axis] * scaling.scaled[axis]) /
                                         static_cast<double>(scaling.part[axis]),
                                     input_limit::sample_values);
    padded[axis] = std::max(scaling.size[axis], part.size[axis]);
    part.corner[axis] = (padded[axis] - part.size[axis]) / 2;
  }
  if (part.size != own) {
    image = resized(image, own, part.size);
    if (steps.z_score) image = z_scored(std::move(image));  // Scaling has smoothed it.
  }
  const float fill = padded != part.size ? background_of(image) : 0;
  image = centred(std::move(image), padded, fill);
  image.spacing = spacing;
  return {std::move(image), {own, part}};
}

Tree describe_preprocessing(const Preprocessing& steps, const ImageFormat& format) {
  Tree record = Tree::table({{"alpha", steps.alpha}});
  if (steps.channels > 0) record.set("channels", steps.channels);
  if (!steps.window.empty()) record.set("window", Tree::list_of(steps.window));
  if (!steps.spacing.empty()) record.set("spacing", Tree::list_of(steps.spacing));
  if (!steps.size.empty()) {
    record.set("size", steps.size.size() == 1 ? Tree(steps.size[0]) : Tree::list_of(steps.size));
    record.set("fit", fit_for(steps, format));
  }
  if (!steps.size.empty() || !steps.spacing.empty()) record.set("filter", "antialiased bilinear");
  if (steps.z_score) record.set("z_score", true);
  return record;
}

bool is_legacy_record(const Tree& record) {
  return record.has("source") && !record.has("alpha");
}

Preprocessing read_preprocessing_record(const Tree& record) {
  Preprocessing steps{
      .fit = record.text_or("fit", ""),
      .channels = record.integer_or("channels", 0),
      .z_score = record.has("z_score") && record.at("z_score").boolean(),
      .alpha = record.text_or("alpha", is_legacy_record(record) ? "drop" : "white")};
  const Tree& size = record.get("size");
  steps.size = size.is(Tree::Kind::integer) ? Shape{size.integer()} : from_tree<Shape>(size);
  steps.spacing = from_tree<std::vector<double>>(record.get("spacing"));
  steps.window = from_tree<std::vector<double>>(record.get("window"));
  const auto is_positive = [](auto value) { return value > 0; };
  if (!std::ranges::all_of(steps.size, is_positive) ||
      !std::ranges::all_of(steps.spacing, is_positive) || !is_among(steps.alpha, alpha_rules) ||
      (!steps.window.empty() && steps.window.size() != 2)) {
    throw InputError("the recorded preprocessing {} is damaged", to_json(record));
  }
  return steps;
}

}  // namespace convoy
