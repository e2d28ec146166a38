// Image and volume file formats, told by content. Gamma and colour profiles are ignored.
// Bad data throws InputError with only the cause, since the caller knows the name.
#pragma once

#include <string>
#include <string_view>

#include "convoy/io/image/image.h"
#include "convoy/io/stream.h"

namespace convoy {

struct DecodeOptions {
  int64_t size = 0;  ///< Above 0, the image may come reduced, but with a short side above this.

  /// Reads a TIFF as convoy 0.1.0 did, for the models that were trained on the result: without the
  /// bands after RGB or the second of two, with no-data values, and with every page as a slice.
  bool legacy_tiff = false;

  /// Gives a PNG, GIF or TIFF with a palette as its indices, for which a mask's colours only stand.
  bool keeps_palette = false;
};

/// Gives the upright image, with its alpha channel if it has one.
using Decoder = Image (*)(std::string_view file, const DecodeOptions& options);

constexpr std::string_view jpeg_signature = "\xff\xd8\xff";

constexpr const char* first_frame_caveat = "took only the first frame of animations";

/// All of an image file. A long one is judged by its start, so that a wrong or endless file does
/// not fill the memory.
std::string read_image_file(Stream& stream);

/// Of any format that is known, gzipped or not.
Image decode_image(std::string_view file, const DecodeOptions& options);

/// The outline of what decode_image() would give. Of a NIfTI file it reads only the header, and for
/// any other format it gives nothing.
std::optional<ImageOutline> read_scan_outline(std::unique_ptr<Stream> file);

Image decode_jpeg(std::string_view file, const DecodeOptions& options);
Image decode_png(std::string_view file, const DecodeOptions& options);
Image decode_npy(std::string_view file, const DecodeOptions& options);

/// How much of a file's start tells its format, even if it is gzipped.
constexpr int64_t signature_bytes = 2048;

/// Whether a file starts as an image does, even one of a format that has no decoder here.
bool has_image_signature(std::string_view start);

/// The length of the ending by which a file's name promises an image, so that other content is an
/// error; else 0.
size_t image_extension_length(std::string_view name);

/// `image` is flat. It has a palette, or is 8-bit grey, RGB or RGBA, or is 16-bit grey.
std::string encode_png(const Image& image);

/// `image` is grey or RGB. Each slice becomes a page.
std::string encode_tiff(const Image& image);

/// An image of one channel gets no axis for it.
std::string encode_npy(const Image& image);

/// A NIfTI file with the version, shape, order of axes and geometry of the `scan`, of which it
/// reads the header. `image` has one channel, and the extents that decode_image() gives for that
/// scan.
std::string encode_nifti_like(std::unique_ptr<Stream> scan, const Image& image);

constexpr std::string_view exif_prefix{"Exif\0\0", 6};

/// The orientation (1 to 8) in an EXIF block, with or without that prefix. As in image viewers,
/// a missing, damaged or out-of-range value means 1, upright.
int exif_orientation(std::string_view exif);

}  // namespace convoy
