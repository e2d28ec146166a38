// Decoded images, and the changes that bring them to one format.
#pragma once

#include <cstdint>
#include <vector>

#include "convoy/base/shape.h"

namespace convoy {

/// A damaged header must not exhaust memory.
constexpr int64_t max_image_pixels = 100'000'000;

struct ImageFormat {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;    ///< 1 or 3.
  DType type = DType::u8;  ///< u8 or u16.

  Shape shape() const { return {height, width, channels}; }
  int64_t pixel_bytes() const { return channels * size_of(type); }
  int64_t line_bytes() const { return width * pixel_bytes(); }
  int64_t bytes() const { return height * line_bytes(); }
  bool operator==(const ImageFormat&) const = default;
};

/// Throws InputError for an image without pixels, or with more than max_image_pixels.
void check_pixel_count(const ImageFormat& format);

/// Interleaved pixels, top line first, in the machine's byte order.
struct Image {
  /// Black.
  explicit Image(const ImageFormat& new_format) : format(new_format), bytes(format.bytes()) {}

  int64_t offset(int64_t y, int64_t x) const {
    return (y * format.width + x) * format.pixel_bytes();
  }
  uint8_t* at(int64_t y, int64_t x) { return bytes.data() + offset(y, x); }
  const uint8_t* at(int64_t y, int64_t x) const { return bytes.data() + offset(y, x); }

  ImageFormat format;
  std::vector<uint8_t> bytes;
};

/// Whether an EXIF orientation exchanges height and width.
constexpr bool swaps_axes(int orientation) {
  return orientation >= 5;
}

/// Undoes an EXIF orientation (1 to 8).
Image turn_upright(Image image, int orientation);

/// Where the size differs, `target` must be square: the image's centre square is scaled to it.
/// Never lowers the depth.
Image fit_to(Image image, const ImageFormat& target);

}  // namespace convoy
