// Image and volume file formats, told by content. Gamma, colour profiles and transparency are
// ignored. Bad data throws InputError with only the cause, since the caller knows the name.
#pragma once

#include <string>
#include <string_view>

#include "image.h"
#include "stream.h"

namespace convoy {

/// Gives the upright image. With `size` above 0, it may come reduced, but with a short side above
/// that.
using Decoder = Image (*)(std::string_view file, int64_t size);

/// All of an image file. A long one is judged by its start, so that a wrong or endless file does
/// not fill the memory.
std::string read_image_file(Stream& stream);

/// Of any format that is known, gzipped or not.
Image decode_image(std::string_view file, int64_t size);

Image decode_jpeg(std::string_view file, int64_t size);
Image decode_png(std::string_view file, int64_t size);
Image decode_npy(std::string_view file, int64_t size);

/// How much of a file's start tells its format, even if it is gzipped.
constexpr int64_t signature_bytes = 2048;

/// Whether a file starts as an image does, even one of a format that has no decoder here.
bool has_image_signature(std::string_view start);

/// The length of the ending by which a file's name promises an image, so that other content is an
/// error; else 0.
size_t image_extension_length(std::string_view name);

/// `image` is 8-bit.
std::string encode_png(const Image& image);

}  // namespace convoy
