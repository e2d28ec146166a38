#include "convoy/io/image/image.h"

#include <cmath>
#include <cstring>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

/// Like `image` but for its format, with the value `value_of(index)` at each index.
template <class ValueOf>
Image remake(const Image& image, const ImageFormat& format, const ValueOf& value_of) {
  Image result = image.with_format(format);
  const int64_t count = format.values();
  for (int64_t index = 0; index < count; ++index) result.set_value(index, value_of(index));
  return result;
}

/// ITU-R BT.601, with weights in 65,536ths.
float luma_at(const Image& image, int64_t pixel) {
  const double luma = (19595.0 * image.value(3 * pixel) + 38470.0 * image.value(3 * pixel + 1) +
                       7471.0 * image.value(3 * pixel + 2)) /
                      65536;
  return static_cast<float>(image.format.type == DType::f32 ? luma : std::floor(luma + 0.5));
}

}  // namespace

bool swaps_axes(int orientation) {
  return orientation >= 5;
}

float white_of(DType type) {
  return type == DType::u8 ? 255.0F : type == DType::u16 ? 65535.0F : 1.0F;
}

ImageFormat format_of_shape(const Shape& shape, DType type) {
  const size_t last = shape.size() - 1;
  return {last > 1 ? shape[last - 2] : 1, last > 0 ? shape[last - 1] : 1, shape[last], type,
          shape.size() == 4 ? shape[0] : 0};
}

void check_pixel_count(const ImageFormat& format) {
  if (std::ranges::min(format.shape()) < 1) throw InputError("the image has no pixels");
  if (format.height > input_limit::image_pixels / format.width) {
    throw InputError("it is {} wide and {} high, over the limit of {} pixels", format.width,
                     format.height, input_limit::image_pixels);
  }
  if (format.channels >
      input_limit::sample_values / (format.height * format.width) / format.slices()) {
    throw InputError("it is {}, over the limit of {} values", format_shape(format.shape()),
                     input_limit::sample_values);
  }
}

AlphaChannel last_channel_as_alpha(const ImageFormat& format) {
  return {.index = format.channels - 1, .opaque = white_of(format.type)};
}

std::array<uint8_t, 4> bytes_of_colour(PackedColour colour) {
  if (colour == transparent_colour) return {};
  return {static_cast<uint8_t>(colour >> 16), static_cast<uint8_t>(colour >> 8),
          static_cast<uint8_t>(colour), 255};
}

PackedColour packed_colour(uint8_t red, uint8_t green, uint8_t blue) {
  return PackedColour{red} << 16 | PackedColour{green} << 8 | blue;
}

Image Image::with_format(const ImageFormat& new_format) const {
  Image result(new_format);
  result.is_measurement = is_measurement;
  result.alpha = alpha;
  result.spacing = spacing;
  result.corners = corners;
  result.orientation = orientation;
  result.palette = palette;
  result.caveat = caveat;
  return result;
}

float Image::value(int64_t index) const {
  if (format.type == DType::u8) return bytes[index];
  if (format.type == DType::u16) return load_unaligned<uint16_t>(bytes.data(), index);
  return load_unaligned<float>(bytes.data(), index);
}

void Image::set_value(int64_t index, float value) {
  if (format.type == DType::f32) return store_unaligned(bytes.data(), index, value);
  const float halfway = std::clamp(value, 0.0F, white_of(format.type)) + 0.5F;
  if (format.type == DType::u8)
    return store_unaligned(bytes.data(), index, static_cast<uint8_t>(halfway));
  store_unaligned(bytes.data(), index, static_cast<uint16_t>(halfway));
}

void copy_channels(const Image& from, Range channels, Image& to, int64_t first_channel,
                   int64_t first_slice) {
  const int64_t value_bytes = size_of(from.format.type);
  const int64_t from_step = from.format.pixel_bytes();
  const int64_t to_step = to.format.pixel_bytes();
  const uint8_t* source = from.bytes.data() + channels.begin * value_bytes;
  uint8_t* target = to.at(first_slice * to.format.height, 0) + first_channel * value_bytes;
  for (int64_t pixel = 0, count = from.format.bytes() / from_step; pixel < count; ++pixel) {
    std::memcpy(target + pixel * to_step, source + pixel * from_step,
                channels.size() * value_bytes);
  }
}

Image turn_upright(Image image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const ImageFormat& stored = image.format;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  ImageFormat format = stored;
  if (swaps_axes(orientation)) std::swap(format.height, format.width);
  Image upright = image.with_format(format);
  upright.orientation = orientation;
  const int64_t pixel_bytes = format.pixel_bytes();
  uint8_t* pixel = upright.bytes.data();
  for (int64_t y = 0; y < format.height; ++y) {
    for (int64_t x = 0; x < format.width; ++x, pixel += pixel_bytes) {
      int64_t line = swaps_axes(orientation) ? x : y;
      int64_t column = swaps_axes(orientation) ? y : x;
      if (from_bottom) line = stored.height - 1 - line;
      if (from_right) column = stored.width - 1 - column;
      std::copy_n(&image.bytes[(line * stored.width + column) * pixel_bytes], pixel_bytes, pixel);
    }
  }
  return upright;
}

Image widened(Image image, DType type) {
  if (image.format.type == type) return image;
  ensure(size_of(type) > size_of(image.format.type), "a type is never narrowed");
  ImageFormat format = image.format;
  format.type = type;
  const float scale = image.is_measurement ? 1 : white_of(type) / white_of(image.format.type);
  return remake(image, format, [&](int64_t index) { return image.value(index) * scale; });
}

Image with_channels(Image image, int64_t channels) {
  if (image.format.channels == channels) return image;
  ensure(image.format.channels * channels == 3, "only grey and colour become each other");
  ImageFormat format = image.format;
  format.channels = channels;
  if (channels == 1) return remake(image, format, [&](int64_t at) { return luma_at(image, at); });
  return remake(image, format, [&](int64_t index) { return image.value(index / 3); });
}

}  // namespace convoy
