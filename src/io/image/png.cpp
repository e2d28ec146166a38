#include <png.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <new>

#include "convoy/base/error.h"
#include "convoy/io/image/codec.h"

namespace convoy {
namespace {

class PngReader {
 public:
  PngReader(std::string_view file, bool keeps_palette)
      : unread_(file),
        keeps_palette_(keeps_palette),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  ImageFormat read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, on_read);
      png_read_info(png_, info_);
    });
    const bool colour = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0;
    const ImageFormat format{png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                             gives_indices() ? 1 : (colour ? 3 : 1) + (has_alpha() ? 1 : 0),
                             png_get_bit_depth(png_, info_) == 16 ? DType::u16 : DType::u8};
    check_pixel_count(format);
    return format;
  }

  Image read_image() {
    Image image(read_header());
    if (gives_indices()) {
      image.palette = palette();
    } else if (has_alpha()) {
      image.alpha = last_channel_as_alpha(image.format);
    }
    std::vector<uint8_t*> lines(image.format.height);
    for (int64_t y = 0; y < image.format.height; ++y) lines[y] = image.at(y, 0);
    guarded([&] {
      if (gives_indices()) {
        png_set_packing(png_);
      } else {
        png_set_expand(png_);  // Palettes, grey of under 8 bits, and transparent colours.
      }
      png_set_swap(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    ensure(static_cast<int64_t>(png_get_rowbytes(png_, info_)) == image.format.line_bytes(),
           "libpng delivers the format that was asked for");
    guarded([&] {
      // By default, a wrong checksum of the compressed pixels is only a warning.
      png_set_benign_errors(png_, 0);
      png_read_image(png_, lines.data());
      png_set_benign_errors(png_, 1);
      png_read_end(png_, info_);
    });
    return turn_upright(std::move(image), orientation());
  }

 private:
  bool gives_indices() const {
    return keeps_palette_ && png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE;
  }

  std::vector<PackedColour> palette() const {
    png_color* colours = nullptr;
    uint8_t* opacities = nullptr;
    int count = 0;
    int opacity_count = 0;
    png_get_PLTE(png_, info_, &colours, &count);
    png_get_tRNS(png_, info_, &opacities, &opacity_count, nullptr);
    std::vector<PackedColour> entries(count, transparent_colour);
    for (int i = 0; i < count; ++i) {
      if (i < opacity_count && opacities[i] == 0) continue;
      entries[i] = packed_colour(colours[i].red, colours[i].green, colours[i].blue);
    }
    return entries;
  }

  bool has_alpha() const {
    return (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 ||
           png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
  }

  int orientation() const {
    uint32_t bytes = 0;
    uint8_t* exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &bytes, &exif) == 0) return 1;
    return exif_orientation({reinterpret_cast<const char*>(exif), bytes});
  }

  /// libpng leaves a failed call by longjmp, so `calls` must hold nothing with a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw InputError("bad PNG data: {}", message_.data());
    calls();
  }

  [[noreturn]] static void on_error(png_structp png, const char* message) {
    auto& kept = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  /// Warnings concern only metadata.
  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  static void on_read(png_structp png, uint8_t* data, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file is truncated");
    std::memcpy(data, unread.data(), count);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  bool keeps_palette_;
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
};

/// libpng stores "linear" grey as it is, in 16 bits.
png_uint_32 png_format_of(const Image& image) {
  if (!image.palette.empty()) return PNG_FORMAT_RGBA_COLORMAP;
  if (image.format.type == DType::u16) return PNG_FORMAT_LINEAR_Y;
  if (image.format.channels == 1) return PNG_FORMAT_GRAY;
  return image.format.channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
}

}  // namespace

Image decode_png(std::string_view file, const DecodeOptions& options) {
  Image image = PngReader(file, options.keeps_palette).read_image();
  // An animated PNG announces its frames before the pixels, in a chunk of 8 bytes.
  const std::string_view header = file.substr(0, file.find("IDAT"));
  if (contains(header, std::string_view("\0\0\0\010acTL", 8))) image.caveat = first_frame_caveat;
  return image;
}

std::string encode_png(const Image& image) {
  ensure(image.format.type != DType::f32, "a PNG is made of integers");
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.format.width;
  png.height = image.format.height;
  png.format = png_format_of(image);
  png.colormap_entries = image.palette.size();
  const auto palette = transformed(image.palette, bytes_of_colour);
  const auto write = [&](char* file, png_alloc_size_t bytes) {
    if (png_image_write_to_memory(&png, file, &bytes, 0, image.bytes.data(), 0, palette.data()) ==
        0) {
      throw Error("cannot encode a PNG: {}", std::string_view(png.message));
    }
    return bytes;
  };
  std::string file(write(nullptr, 0), '\0');
  file.resize(write(file.data(), file.size()));
  return file;
}

}  // namespace convoy
