#include "mask.h"

#include <cmath>
#include <unordered_map>

#include "convoy/base/error_context.h"
#include "convoy/data/dataset.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

/// NIfTI's slope and intercept give whole numbers back only so closely.
constexpr float whole_number_tolerance = 0.02F;

/// float32 holds every whole number up to this.
constexpr float highest_mask_value = 1 << 24;

int64_t whole_number(float value) {
  const float nearest = std::round(value);
  if (std::abs(value - nearest) <= whole_number_tolerance &&
      std::abs(value) <= highest_mask_value) {
    return static_cast<int64_t>(nearest);
  }
  throw InputError(
      "holds the value {:.4g}, which is no class number. If it was resampled, do that by nearest "
      "neighbour",
      value);
}

MaskLevel grey_level(int64_t number) {
  if (number < 0 || number > UINT8_MAX) return {.number = number};
  return {number, static_cast<PackedColour>(number) * 0x010101};
}

/// Fills in the mask's pixels and levels. key_at(pixel) is cheap, and level_of(key) is called once
/// for each key.
template <class KeyAt, class LevelOf>
void find_levels(Mask& mask, const KeyAt& key_at, const LevelOf& level_of) {
  std::vector<MaskLevel>& levels = mask.content.levels;
  std::unordered_map<decltype(key_at(0)), uint16_t> indices;
  const auto index_of = [&](auto key) {
    const auto [entry, is_new] = indices.try_emplace(key, static_cast<uint16_t>(levels.size()));
    if (is_new) levels.push_back(level_of(key));
    if (std::ssize(levels) <= most_mask_classes) return entry->second;
    throw InputError("has over {} different values, so it seems to be a picture",
                     most_mask_classes);
  };
  auto last_key = key_at(0);
  uint16_t last_index = index_of(last_key);
  for (int64_t pixel = 0, count = std::ssize(mask.pixels); pixel < count; ++pixel) {
    const auto key = key_at(pixel);
    if (key != last_key) last_index = index_of(last_key = key);
    mask.pixels[pixel] = last_index;
  }
}

void find_numbers(const Image& image, Mask& mask) {
  const auto level_of = [&](float value) {
    const int64_t number = whole_number(value);
    if (image.palette.empty()) return grey_level(number);
    return MaskLevel{number, number < std::ssize(image.palette) ? image.palette[number] : 0};
  };
  with_pixel_type(image.format.type, [&, values = image.bytes.data()]<class Value>(Value) {
    find_levels(
        mask, [=](int64_t pixel) { return load_unaligned<Value>(values, pixel); }, level_of);
  });
}

/// The opacity below which a pixel counts as transparent: half of the highest, since masks are
/// often painted in translucent colours. Some programs set all alpha to 0, whatever the colours.
float least_opacity(const Image& image) {
  const int64_t channels = image.format.channels;
  const int64_t alpha = image.alpha.value().index;
  float highest = 0;
  bool is_uniform = true;
  for (int64_t i = 0, count = image.format.values(); i < count; ++i) {
    if (i % channels == alpha) highest = std::max(highest, image.value(i));
    is_uniform = is_uniform && image.value(i) == image.value(i % channels);
  }
  return highest == 0 && is_uniform ? 1 : highest / 2;
}

/// `image` holds integers, and is RGB, or has alpha after its grey or its RGB.
void find_colours(const Image& image, Mask& mask) {
  constexpr uint64_t transparent_key = UINT64_MAX;
  const int64_t channels = image.format.channels;
  const float least = image.alpha ? least_opacity(image) : 0;
  const auto key_at = [&](int64_t pixel) {
    const int64_t first = pixel * channels;
    if (image.alpha && image.value(first + channels - 1) < least) return transparent_key;
    uint64_t key = 0;
    for (int64_t i = 0; i < 3; ++i)
      key = key << 16 | static_cast<uint64_t>(image.value(first + (channels < 3 ? 0 : i)));
    return key;
  };
  const int dropped_bits = image.format.type == DType::u16 ? 8 : 0;
  find_levels(mask, key_at, [&](uint64_t key) {
    if (key == transparent_key) return MaskLevel{.colour = transparent_colour};
    const auto part = [&](int index) { return static_cast<uint16_t>(key >> (32 - 16 * index)); };
    MaskLevel level{.colour = packed_colour(part(0) >> dropped_bits, part(1) >> dropped_bits,
                                            part(2) >> dropped_bits)};
    if (part(0) == part(1) && part(0) == part(2)) level.number = part(0);
    return level;
  });
}

void measure_areas(Mask& mask) {
  const ImageFormat& format = mask.outline.format;
  std::vector<MaskArea>& areas = mask.content.areas;
  areas.resize(mask.content.levels.size());
  for (int64_t y = 0; y < format.slices() * format.height; ++y) {
    const uint16_t* line = &mask.pixels[y * format.width];
    const uint16_t* below = (y + 1) % format.height == 0 ? line : line + format.width;
    for (int64_t start = 0, end = 0; start < format.width; start = end) {
      int64_t inner = 0;
      for (; end < format.width && line[end] == line[start]; ++end)
        inner += below[end] == line[end];
      const bool ends_at_edge = end < format.width && below[end - 1] == line[start];
      areas[line[start]].add({end - start, inner - (ends_at_edge ? 1 : 0)});
    }
  }
}

/// Whether a grey picture has an area that is neither nearly black nor nearly white.
bool has_grey_area(const Image& image) {
  constexpr int64_t least_pixels = 16;
  constexpr int margin = 48;
  constexpr int most_step = 6;
  const int64_t width = image.format.width;
  int64_t count = 0;
  for (int64_t pixel = width; pixel + width < image.format.values(); ++pixel) {
    const int level = image.bytes[pixel];
    if (level < margin || level > UINT8_MAX - margin) continue;
    const auto is_alike = [&](int64_t step) {
      return std::abs(image.bytes[pixel + step] - level) <= most_step;
    };
    count += is_alike(-1) && is_alike(1) && is_alike(-width) && is_alike(width) ? 1 : 0;
  }
  return count >= least_pixels;
}

bool is_colourful(const Image& image) {
  constexpr int most_tint = 48;
  for (int64_t i = 0; image.format.channels == 3 && i < image.format.values(); i += 3) {
    const auto [low, high] = std::minmax({image.bytes[i], image.bytes[i + 1], image.bytes[i + 2]});
    if (high - low > most_tint) return true;
  }
  return false;
}

/// JPEG scatters shades around each edge. Only black and white lie far enough apart to be restored.
Image thresholded_jpeg(Image image) {
  const bool had_colours = is_colourful(image);
  image = with_channels(std::move(image), 1);
  const uint8_t highest = std::ranges::max(image.bytes);
  if (had_colours || has_grey_area(image) || (highest > 0 && highest < 128)) {
    throw InputError(
        "is a JPEG with more than black and white, so its compression has blended the classes. "
        "Masks must be saved without loss, as PNG");
  }
  for (uint8_t& level : image.bytes) level = level < 128 ? 0 : UINT8_MAX;
  return image;
}

void require_mask_channels(const Image& image) {
  const int64_t channels = image.format.channels;
  const bool has_last_alpha = image.alpha && image.alpha->index == channels - 1;
  const bool is_picture = image.format.type != DType::f32 && !image.corners &&
                          (has_last_alpha ? channels == 2 || channels == 4 : channels == 3);
  if (channels == 1 || is_picture) return;
  throw InputError("has {} channels, but a mask holds one class number or colour for each pixel",
                   channels);
}

}  // namespace

void MaskArea::add(const MaskArea& other) {
  pixels += other.pixels;
  inner_pixels += other.inner_pixels;
}

Mask read_mask(std::string_view file, const MaskReading& reading) {
  const auto decode = [&] { return decode_image(file, {.keeps_palette = true}); };
  Image image = turn_upright(with_context("cannot be read", decode), reading.orientation);
  require_mask_channels(image);
  const bool is_thresholded = file.starts_with(jpeg_signature) && !reading.as_classes;
  if (is_thresholded) image = thresholded_jpeg(std::move(image));
  Mask mask{.outline = image,
            .content = {.palette = image.palette, .was_thresholded = is_thresholded},
            .pixels = std::vector<uint16_t>(element_count(image.format.extents()))};
  (image.format.channels == 1 ? find_numbers : find_colours)(image, mask);
  measure_areas(mask);
  return mask;
}

}  // namespace convoy
