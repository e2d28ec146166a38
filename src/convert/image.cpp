#include "image.h"

#include <algorithm>
#include <cstring>

#include "convoy/base/error.h"
#include "resize.h"

namespace convoy {
namespace {

uint32_t value_at(const Image& image, int64_t index) {
  if (image.format.type == DType::u8) return image.bytes[index];
  uint16_t value = 0;
  std::memcpy(&value, &image.bytes[2 * index], sizeof value);
  return value;
}

/// An image whose value at each index is `value_of(index)`.
template <class ValueOf>
Image make_image(const ImageFormat& format, const ValueOf& value_of) {
  Image image(format);
  const int64_t count = element_count(format.shape());
  for (int64_t index = 0; index < count; ++index) {
    const auto value = static_cast<uint16_t>(value_of(index));
    if (format.type == DType::u8) {
      image.bytes[index] = static_cast<uint8_t>(value);
    } else {
      std::memcpy(&image.bytes[2 * index], &value, sizeof value);
    }
  }
  return image;
}

/// ITU-R BT.601 luma, with weights in 65,536ths.
Image to_grey(const Image& image) {
  ImageFormat format = image.format;
  format.channels = 1;
  return make_image(format, [&](int64_t pixel) {
    const uint32_t luma = 19595 * value_at(image, 3 * pixel) +
                          38470 * value_at(image, 3 * pixel + 1) +
                          7471 * value_at(image, 3 * pixel + 2);
    return (luma + 32768) >> 16;
  });
}

Image to_colour(const Image& image) {
  ImageFormat format = image.format;
  format.channels = 3;
  return make_image(format, [&](int64_t index) { return value_at(image, index / 3); });
}

/// White stays white.
Image to_16_bits(const Image& image) {
  ImageFormat format = image.format;
  format.type = DType::u16;
  return make_image(format, [&](int64_t index) { return value_at(image, index) * 257; });
}

Region centre_square(const ImageFormat& format) {
  const int64_t side = std::min(format.height, format.width);
  const int64_t top = (format.height - side) / 2;
  const int64_t left = (format.width - side) / 2;
  return {.lines = {top, top + side}, .columns = {left, left + side}};
}

}  // namespace

void check_pixel_count(const ImageFormat& format) {
  if (format.height < 1 || format.width < 1) throw InputError("the image has no pixels");
  if (format.height <= max_image_pixels / format.width) return;
  throw InputError(cat("it is ", format.width, " wide and ", format.height,
                       " high, over the limit of ", max_image_pixels, " pixels"));
}

Image turn_upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const ImageFormat& stored = image.format;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  ImageFormat format = stored;
  if (swaps_axes(orientation)) std::swap(format.height, format.width);
  Image upright(format);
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

Image fit_to(Image image, const ImageFormat& target) {
  // In this order, scaling has the fewest values to work on.
  if (image.format.channels > target.channels) image = to_grey(image);
  if (image.format.height != target.height || image.format.width != target.width) {
    ensure(target.height == target.width, "images are scaled only to squares");
    image = resize(image, centre_square(image.format), target.height, target.width);
  }
  if (image.format.type == DType::u8 && target.type == DType::u16) image = to_16_bits(image);
  if (image.format.channels < target.channels) image = to_colour(image);
  ensure(image.format == target, "an image is no deeper than its dataset");
  return image;
}

}  // namespace convoy
