// A TIFF's pages are a volume's slices where they are all alike.
#include <tiffio.h>

#include <cmath>
#include <cstdarg>
#include <cstring>
#include <memory>

#include "convoy/base/error.h"
#include "plugins.h"
#include "values.h"

namespace convoy {
namespace {

/// libtiff, reading from memory.
class TiffFile {
 public:
  explicit TiffFile(std::string_view file) : file_(file) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_.reset(TIFFClientOpenExt("", "rm", this, on_read, on_read, on_seek, on_close, on_size,
                                  nullptr, nullptr, options.get()));
    check(tiff_ != nullptr);
    message_ = {};
  }

  TIFF* get() const { return tiff_.get(); }

  void check(bool worked) const {
    if (worked) return;
    throw InputError(cat("bad TIFF data: ", message_[0] != 0 ? message_.data() : "it is corrupt"));
  }

  /// False after the last.
  bool next_page() const {
    if (TIFFLastDirectory(get()) != 0) return false;
    check(TIFFReadDirectory(get()) != 0);
    return true;
  }

  template <class Value>
  Value field(uint32_t tag, Value fallback) const {
    Value value = fallback;
    return TIFFGetField(get(), tag, &value) != 0 ? value : fallback;
  }

 private:
  static TiffFile& self(void* handle) { return *static_cast<TiffFile*>(handle); }

  static int on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                      va_list values) {
    std::vsnprintf(self(handle).message_.data(), self(handle).message_.size(), format, values);
    return 1;
  }
  static int on_warning(TIFF* /*tiff*/, void* /*handle*/, const char* /*module*/,
                        const char* /*format*/, va_list /*values*/) {
    return 1;
  }
  static tmsize_t on_read(thandle_t handle, void* buffer, tmsize_t count) {
    TiffFile& file = self(handle);
    if (file.position_ >= file.file_.size()) return 0;
    const size_t found = file.file_.copy(static_cast<char*>(buffer), count, file.position_);
    file.position_ += found;
    return static_cast<tmsize_t>(found);
  }
  static toff_t on_seek(thandle_t handle, toff_t offset, int origin) {
    TiffFile& file = self(handle);
    const toff_t base = origin == SEEK_CUR ? file.position_ : file.file_.size();
    return file.position_ = origin == SEEK_SET ? offset : base + offset;
  }
  static toff_t on_size(thandle_t handle) { return self(handle).file_.size(); }
  static int on_close(thandle_t /*handle*/) { return 0; }

  std::string_view file_;
  toff_t position_ = 0;
  std::array<char, 200> message_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

struct TiffPage {
  explicit TiffPage(const TiffFile& file)
      : height(file.field<uint32_t>(TIFFTAG_IMAGELENGTH, 0)),
        width(file.field<uint32_t>(TIFFTAG_IMAGEWIDTH, 0)),
        samples(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        bits(file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        kind(file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)),
        colours(file.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)) {
    check_pixel_count({height, width, samples});
  }

  bool is_grey() const {
    return colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE;
  }

  /// Whether its values are the pixels. libtiff would cut those to 8 bits, and blend in alpha.
  bool is_direct() const {
    return bits >= 8 && bits % 8 == 0 &&
           (is_grey() || (colours == PHOTOMETRIC_RGB && samples >= 3));
  }

  /// Two are grey and alpha, as are RGB's fourth and later; more grey ones are spectral bands.
  int64_t channels() const { return !is_grey() ? 3 : samples <= 2 ? 1 : samples; }

  int64_t height;
  int64_t width;
  int64_t samples;
  int64_t bits;
  uint16_t kind;
  uint16_t colours;
};

/// The wanted channels' values, interleaved. A strip is read like a tile of the whole width.
std::string read_direct_values(const TiffFile& file, const TiffPage& page) {
  TIFF* tiff = file.get();
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const bool is_planar = file.field<uint16_t>(TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
  const int64_t tile_width = is_tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH, 0) : page.width;
  const int64_t tile_height =
      is_tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH, 0)
               : std::min<int64_t>(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP, ~0U), page.height);
  const int64_t value_bytes = page.bits / 8;
  const int64_t tile_pixel = (is_planar ? 1 : page.samples) * value_bytes;
  const int64_t pixel = page.channels() * value_bytes;
  check_pixel_count({tile_height, tile_width, tile_pixel});
  std::vector<char> tile(tile_height * tile_width * tile_pixel);
  std::string values(page.height * page.width * pixel, '\0');
  const auto copy_tile = [&](int64_t top, int64_t left, uint16_t plane) {
    const int64_t lines = std::min(tile_height, page.height - top);
    const tmsize_t found =
        is_tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                                       tile.data(), std::ssize(tile))
                 : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), tile.data(),
                                        std::ssize(tile));
    file.check(found >= lines * tile_width * tile_pixel);
    for (int64_t y = 0; y < lines; ++y) {
      for (int64_t x = 0; x < std::min(tile_width, page.width - left); ++x) {
        std::memcpy(&values[((top + y) * page.width + left + x) * pixel + plane * value_bytes],
                    &tile[(y * tile_width + x) * tile_pixel], is_planar ? value_bytes : pixel);
      }
    }
  };
  for (int64_t plane = 0; plane < (is_planar ? page.channels() : 1); ++plane) {
    for (int64_t top = 0; top < page.height; top += tile_height) {
      for (int64_t left = 0; left < page.width; left += tile_width) copy_tile(top, left, plane);
    }
  }
  return values;
}

Image read_direct(const TiffFile& file, const TiffPage& page) {
  const bool is_integer = page.kind != SAMPLEFORMAT_IEEEFP;
  if (page.kind > SAMPLEFORMAT_VOID) throw InputError("its TIFF values are complex numbers");
  const ValueType type{!is_integer                     ? 'f'
                       : page.kind == SAMPLEFORMAT_INT ? 'i'
                                                       : 'u',
                       page.bits / 8};
  type.check();
  Image image = image_of_values(read_direct_values(file, page), type,
                                {page.height, page.width, page.channels()});
  image.is_measurement = false;
  require_finite(image);
  if (page.colours == PHOTOMETRIC_MINISWHITE && image.format.type != DType::f32) {
    for (uint8_t& byte : image.bytes) byte = ~byte;
  }
  return image;
}

/// Palettes, YCbCr, CMYK, and under 8 bits.
Image read_as_rgb(const TiffFile& file, const TiffPage& page, int orientation) {
  std::vector<uint32_t> abgr(page.height * page.width);
  // Asked for the file's own orientation, libtiff leaves the pixels where they are.
  file.check(TIFFReadRGBAImageOriented(file.get(), page.width, page.height, abgr.data(),
                                       orientation, 1) != 0);
  Image image({page.height, page.width, page.is_grey() ? 1 : 3});
  const int64_t channels = image.format.channels;
  for (size_t i = 0; i < abgr.size(); ++i)
    std::memcpy(&image.bytes[i * channels], &abgr[i], channels);
  return image;
}

Image read_page(const TiffFile& file) {
  const TiffPage page(file);
  const int orientation = file.field<uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  return turn_upright(
      page.is_direct() ? read_direct(file, page) : read_as_rgb(file, page, orientation),
      orientation);
}

/// A line "key=value" of what ImageJ writes about a stack; else 0.
double imagej_number(const std::string& description, const std::string& key) {
  const size_t found = description.find(cat('\n', key, '='));
  if (!description.starts_with("ImageJ") || found == std::string::npos) return 0;
  return std::strtod(&description[found + key.size() + 2], nullptr);
}

/// In ImageJ's unit, which is only ever compared with --spacing.
std::array<double, 3> spacing_of(const TiffFile& file, const std::string& description) {
  const double depth = imagej_number(description, "spacing");
  const double down = file.field<float>(TIFFTAG_YRESOLUTION, 0);
  const double across = file.field<float>(TIFFTAG_XRESOLUTION, 0);
  if (!(depth > 0 && down > 0 && across > 0) || !std::isfinite(depth * down * across)) return {};
  return {depth, 1 / down, 1 / across};
}

Image decode_tiff(std::string_view bytes, int64_t /*size*/) {
  const TiffFile file(bytes);
  const std::string description = file.field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const std::array<double, 3> spacing = spacing_of(file, description);
  Image stack = read_page(file);
  const ImageFormat slice = stack.format;
  while (file.next_page()) {
    if ((file.field<uint32_t>(TIFFTAG_SUBFILETYPE, 0) & FILETYPE_REDUCEDIMAGE) != 0) continue;
    const Image page = read_page(file);
    if (page.format != slice) {
      stack.bytes.resize(slice.bytes());
      stack.format = slice;
      stack.caveat = "took only the first page of TIFF files whose pages differ in size or type";
      return stack;
    }
    stack.format.depth = stack.format.slices() + 1;
    check_pixel_count(stack.format);
    stack.bytes.insert(stack.bytes.end(), page.bytes.begin(), page.bytes.end());
  }
  if (imagej_number(description, "images") > static_cast<double>(stack.format.slices())) {
    throw InputError("it lacks pages that its ImageJ description counts; save it as a BigTIFF");
  }
  if (stack.format.is_volume() && imagej_number(description, "channels") > 1) {
    throw InputError("its pages take turns among channels; save it as RGB, or a file per channel");
  }
  stack.is_measurement = stack.format.is_volume();
  stack.spacing = spacing;
  return stack;
}

}  // namespace
}  // namespace convoy

extern "C" convoy::Decoder convoy_tiff_plugin() {
  return convoy::decode_tiff;
}
