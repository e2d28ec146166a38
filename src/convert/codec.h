// Image file formats, told by content. Gamma, colour profiles and transparency are ignored.
// Bad data throws InputError with only the cause, since the caller knows the name.
#pragma once

#include <string>
#include <string_view>

#include "image.h"

namespace convoy {

struct Codec {
  /// The upright image's format, from the header alone.
  ImageFormat (*probe)(std::string_view file);

  /// The upright image. With `size` above 0, it may come reduced, down to a short side of twice
  /// that.
  Image (*decode)(std::string_view file, int64_t size);
};

extern const Codec jpeg_codec;
extern const Codec png_codec;

/// How much of a file's start tells its format.
constexpr int64_t signature_bytes = 16;

/// Whether a file starts as an image does, even one of a format that has no codec here.
bool has_image_signature(std::string_view start);

/// Whether a file's name promises an image, so that other content is an error.
bool has_image_extension(const std::string& name);

const Codec& codec_for(std::string_view start);

/// `image` is 8-bit.
std::string encode_png(const Image& image);

}  // namespace convoy
