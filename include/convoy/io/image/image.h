// Decoded images and volumes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "convoy/base/shape.h"

namespace convoy {

struct ImageFormat {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;
  DType type = DType::u8;  ///< u8, u16 or f32.
  int64_t depth = 0;       ///< 0 unless it is a volume.

  bool is_volume() const { return depth > 0; }
  int64_t slices() const { return std::max<int64_t>(depth, 1); }
  Shape extents() const { return is_volume() ? Shape{depth, height, width} : Shape{height, width}; }
  Shape shape() const {
    Shape all = extents();
    all.push_back(channels);
    return all;
  }
  int64_t values() const { return slices() * height * width * channels; }
  int64_t pixel_bytes() const { return channels * size_of(type); }
  int64_t line_bytes() const { return width * pixel_bytes(); }
  int64_t bytes() const { return values() * size_of(type); }
  bool operator==(const ImageFormat&) const = default;
};

/// 255, 65535, or 1 for reals.
float white_of(DType type);

/// Calls work() with a number of the C++ type that holds such pixels, and returns its result.
template <class Work>
auto with_pixel_type(DType type, const Work& work) {
  if (type == DType::u8) return work(uint8_t{});
  return type == DType::u16 ? work(uint16_t{}) : work(float{});
}

/// `shape` is channels last.
ImageFormat format_of_shape(const Shape& shape, DType type);

/// Throws InputError for an image without pixels, or with too many.
void check_pixel_count(const ImageFormat& format);

/// The channel that holds each pixel's opacity.
struct AlphaChannel {
  int64_t index = 0;
  float opaque = 255;             ///< Also the value of white in the other channels.
  bool is_premultiplied = false;  ///< Whether the other channels are already scaled by it.
};

/// As PNG has it: not premultiplied, and opaque at the type's white.
AlphaChannel last_channel_as_alpha(const ImageFormat& format);

/// 0xRRGGBB, or `transparent_colour`.
using PackedColour = uint32_t;
constexpr PackedColour transparent_colour = 1 << 24;

/// Red, green, blue and alpha.
std::array<uint8_t, 4> bytes_of_colour(PackedColour colour);
PackedColour packed_colour(uint8_t red, uint8_t green, uint8_t blue);

/// Where a scan lies in the scanner, in mm: the centre of its first voxel, and then those of the
/// last voxels along its depth, its height and its width.
using ScanCorners = std::array<std::array<double, 3>, 4>;

/// What a file says of an image besides its pixels.
struct ImageOutline {
  ImageFormat format;
  std::array<double, 3> spacing{};  ///< A voxel's depth, height and width in mm; 0 where unknown.
  std::optional<ScanCorners> corners;  ///< Only NIfTI has them, and they tell of the file's voxels.
  int orientation = 1;                 ///< The EXIF orientation that has been undone.
};

/// Interleaved pixels, top line first, in the machine's byte order. A volume's slices follow each
/// other.
struct Image : ImageOutline {
  /// Black.
  explicit Image(const ImageFormat& new_format)
      : ImageOutline{.format = new_format}, bytes(format.bytes()) {}

  /// Black, but with all else that this one says about itself.
  Image with_format(const ImageFormat& new_format) const;

  int64_t offset(int64_t y, int64_t x) const {
    return (y * format.width + x) * format.pixel_bytes();
  }
  uint8_t* at(int64_t y, int64_t x) { return bytes.data() + offset(y, x); }
  const uint8_t* at(int64_t y, int64_t x) const { return bytes.data() + offset(y, x); }

  /// As stored. Setting rounds and clamps to the type.
  float value(int64_t index) const;
  void set_value(int64_t index, float value);

  std::vector<uint8_t> bytes;
  std::vector<PackedColour> palette;  ///< If there is one, the pixels are indices into it.

  /// A measurement keeps its numbers in a wider type, and a picture its brightness.
  bool is_measurement = false;

  std::optional<AlphaChannel> alpha;  ///< From decoding until `without_alpha`.

  const char* caveat = nullptr;  ///< What was not taken as it is, for a warning.
};

/// Copies some channels of each pixel to the channels from `first_channel` on, in the slices from
/// `first_slice` on. Both images have the same type, height and width.
void copy_channels(const Image& from, Range channels, Image& to, int64_t first_channel,
                   int64_t first_slice = 0);

/// Whether that EXIF orientation makes the height the width.
bool swaps_axes(int orientation);

/// Undoes an EXIF orientation (1 to 8).
Image turn_upright(Image image, int orientation);

/// To a type that is no narrower.
Image widened(Image image, DType type);

/// From 1 channel to 3, or from 3 to 1.
Image with_channels(Image image, int64_t channels);

}  // namespace convoy
