// The pixels of one page of a TIFF file.

#include <bit>
#include <cmath>

#include "convoy/io/image/values.h"
#include "tiff_file.h"

namespace convoy {
namespace {

/// In TIFF's terms, a pixel has a sample for each colour, and then extra ones: bands or alpha.
struct TiffPage {
  explicit TiffPage(const TiffFile& file)
      : height(file.field<uint32_t>(TIFFTAG_IMAGELENGTH, 0)),
        width(file.field<uint32_t>(TIFFTAG_IMAGEWIDTH, 0)),
        samples(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        bits(file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        kind(file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)),
        colours(file.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)) {
    check_pixel_count({height, width, samples});
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    if (count < samples) extras.assign(kinds, kinds + count);
  }

  bool is_grey() const {
    return is_among(colours, {PHOTOMETRIC_MINISBLACK, PHOTOMETRIC_MINISWHITE, PHOTOMETRIC_MASK});
  }

  /// Whether its samples are the pixels. libtiff's own conversion would cut those to 8 bits.
  bool is_direct() const { return is_grey() || (colours == PHOTOMETRIC_RGB && samples >= 3); }

  /// What holds a sample once it is unpacked.
  ValueType value_type() const {
    if (kind > SAMPLEFORMAT_VOID) throw InputError("its TIFF values are complex numbers");
    const bool is_real = kind == SAMPLEFORMAT_IEEEFP;
    const auto bytes = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(bits, 8)));
    if (bits != 8 * bytes && (is_real || bits < 1 || bits > 32)) {
      throw InputError("its TIFF values have {} bits; save it with 8, 16, 32 or 64", bits);
    }
    const ValueType type{is_real ? 'f' : kind == SAMPLEFORMAT_INT ? 'i' : 'u', bytes};
    type.check();
    return type;
  }

  /// Of an integer sample.
  float highest_value() const {
    return std::ldexp(1.0F, static_cast<int>(kind == SAMPLEFORMAT_INT ? bits - 1 : bits)) - 1;
  }

  int64_t height;
  int64_t width;
  int64_t samples;
  int64_t bits;
  uint16_t kind;
  uint16_t colours;
  std::vector<uint16_t> extras;  ///< The kind of each extra sample.
};

/// The `index`th sample of a line. Samples are packed with their highest bit first, except that
/// libtiff gives those of 24 bits in this machine's byte order.
int64_t packed_sample(const uint8_t* line, int64_t index, const TiffPage& page) {
  int64_t value = 0;
  if (page.bits == 24) {
    std::memcpy(&value, line + 3 * index, 3);
  } else {
    const int64_t end = (index + 1) * page.bits;
    for (int64_t byte = index * page.bits / 8; byte * 8 < end; ++byte) {
      value = value << 8 | line[byte];
    }
    value = value >> (-end & 7) & ((int64_t{1} << page.bits) - 1);
  }
  const bool is_negative = page.kind == SAMPLEFORMAT_INT && value >> (page.bits - 1) != 0;
  return is_negative ? value - (int64_t{1} << page.bits) : value;
}

/// Gathers a page's samples from its tiles. A strip is read like a tile of the whole width.
class TileReader {
 public:
  TileReader(const TiffFile& file, const TiffPage& page)
      : file_(file),
        page_(page),
        value_bytes_(page.value_type().bytes),
        is_tiled_(TIFFIsTiled(file.get()) != 0),
        width_(is_tiled_ ? file.field<uint32_t>(TIFFTAG_TILEWIDTH, 0) : page.width),
        height_(is_tiled_ ? file.field<uint32_t>(TIFFTAG_TILELENGTH, 0)
                          : std::min<int64_t>(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP, ~0U),
                                              page.height)),
        samples_(file.field<uint16_t>(TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE
                     ? 1
                     : page.samples) {
    check_pixel_count({height_, width_, samples_ * value_bytes_});
    line_bytes_ = ceil_div(width_ * samples_ * page.bits, 8);
    tile_.resize(height_ * line_bytes_);
  }

  /// Interleaved, and each as the page's value type.
  std::string read_all() {
    std::string values(page_.height * page_.width * page_.samples * value_bytes_, '\0');
    for (int64_t plane = 0; plane < page_.samples / samples_; ++plane) {
      for (int64_t top = 0; top < page_.height; top += height_) {
        for (int64_t left = 0; left < page_.width; left += width_) {
          read_tile(top, left, plane, values);
        }
      }
    }
    return values;
  }

 private:
  void read_tile(int64_t top, int64_t left, uint16_t plane, std::string& values) {
    TIFF* tiff = file_.get();
    const int64_t lines = std::min(height_, page_.height - top);
    const tmsize_t found =
        is_tiled_ ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                                        tile_.data(), std::ssize(tile_))
                  : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), tile_.data(),
                                         std::ssize(tile_));
    file_.check(found >= lines * line_bytes_);
    for (int64_t y = 0; y < lines; ++y) {
      const int64_t first = ((top + y) * page_.width + left) * page_.samples + plane;
      copy_line(&tile_[y * line_bytes_], std::min(width_, page_.width - left),
                &values[first * value_bytes_]);
    }
  }

  void copy_line(const uint8_t* line, int64_t pixels, char* to) const {
    const int64_t tile_pixel = samples_ * value_bytes_;
    for (int64_t x = 0; x < pixels; ++x, to += page_.samples * value_bytes_) {
      if (page_.bits == 8 * value_bytes_) {
        std::memcpy(to, line + x * tile_pixel, tile_pixel);
        continue;
      }
      for (int64_t sample = 0; sample < samples_; ++sample) {
        const int64_t value = packed_sample(line, x * samples_ + sample, page_);
        std::memcpy(to + sample * value_bytes_, &value, value_bytes_);
      }
    }
  }

  const TiffFile& file_;
  const TiffPage& page_;
  int64_t value_bytes_;
  bool is_tiled_;
  int64_t width_;  // of a tile
  int64_t height_;
  int64_t samples_;  // of a pixel in a tile
  int64_t line_bytes_ = 0;
  std::vector<uint8_t> tile_;
};

Image read_samples(const TiffFile& file, const TiffPage& page) {
  Image image = image_of_values(TileReader(file, page).read_all(), page.value_type(),
                                {page.height, page.width, page.samples});
  image.is_measurement = false;
  return image;
}

/// Floats have no white of their own. Pictures take 1 for opaque, and GDAL's rasters 255.
float opaque_value(const Image& image, const TiffPage& page, int64_t channel) {
  if (image.format.type == DType::u8) return 255;
  if (image.format.type == DType::u16) return page.highest_value();
  float highest = 0;
  for (int64_t i = channel; i < image.format.values(); i += image.format.channels) {
    highest = std::max(highest, image.value(i));
  }
  if (highest <= 255) return highest < 2 ? 1 : 255;
  return page.kind == SAMPLEFORMAT_IEEEFP ? highest : page.highest_value();
}

/// The first extra sample that the file calls alpha. `image` ends with the page's extra samples.
std::optional<AlphaChannel> alpha_in(const Image& image, const TiffPage& page) {
  const auto found = std::ranges::find_if(page.extras, [](uint16_t kind) {
    return kind == EXTRASAMPLE_ASSOCALPHA || kind == EXTRASAMPLE_UNASSALPHA;
  });
  if (found == page.extras.end()) return std::nullopt;
  const int64_t index = image.format.channels - (page.extras.end() - found);
  return AlphaChannel{index, opaque_value(image, page, index), *found == EXTRASAMPLE_ASSOCALPHA};
}

bool is_no_data(float value, double marker) {
  // The ends of the range are common markers, and their text is often rounded.
  constexpr double near_float_max = 3.4028e38;
  if (std::isnan(marker)) return std::isnan(value);
  if (std::abs(marker) < near_float_max) return value == static_cast<float>(marker);
  return marker > 0 ? value >= near_float_max : value <= -near_float_max;
}

/// Sets the values that GDAL's tag marks to 0. In an 8-bit colour picture the marker must fill the
/// pixel, since 255 in one channel is just a bright colour.
void clear_no_data(const TiffFile& file, const TiffPage& page, Image& image) {
  const std::string text = file.text(TIFFTAG_GDAL_NODATA);
  const double marker = std::strtod(text.c_str(), nullptr);
  if (marker == 0) return;
  const int64_t channels = image.format.channels;
  const int64_t together = page.colours == PHOTOMETRIC_RGB && page.bits == 8 ? channels : 1;
  const auto is_alpha = [&](int64_t i) {
    return image.alpha && i % channels == image.alpha->index;
  };
  for (int64_t first = 0, count = image.format.values(); first < count; first += together) {
    int64_t end = first;
    while (end < first + together && (is_alpha(end) || is_no_data(image.value(end), marker))) ++end;
    if (end < first + together) continue;
    for (int64_t i = first; i < end; ++i) {
      if (is_alpha(i)) continue;
      image.set_value(i, 0);
      image.caveat = no_data_caveat;
    }
  }
}

/// Makes 0 black where the file has it white, and stretches values of under 8 bits.
void adjust_levels(const TiffPage& page, Image& image) {
  const bool is_inverted = page.colours == PHOTOMETRIC_MINISWHITE;
  if (image.format.type == DType::f32 || (!is_inverted && page.bits >= 8)) return;
  const float white = page.highest_value();
  const float scale = page.bits < 8 ? 255 / white : 1;
  for (int64_t i = 0, count = image.format.values(); i < count; ++i) {
    const bool is_alpha = image.alpha && i % image.format.channels == image.alpha->index;
    image.set_value(i,
                    (is_inverted && !is_alpha ? white - image.value(i) : image.value(i)) * scale);
  }
}

Image first_channels(const Image& image, int64_t count) {
  Image result({image.format.height, image.format.width, count, image.format.type});
  copy_channels(image, {0, count}, result, 0);
  return result;
}

Image read_direct(const TiffFile& file, const TiffPage& page, bool is_legacy) {
  Image image = read_samples(file, page);
  if (is_legacy) {
    image = first_channels(image, !page.is_grey() ? 3 : page.samples <= 2 ? 1 : page.samples);
  } else {
    image.alpha = alpha_in(image, page);
    clear_no_data(file, page, image);
  }
  require_finite(image);
  adjust_levels(page, image);
  return image;
}

/// Palettes, YCbCr, CMYK and Lab. libtiff converts their colours, and overlooks extra samples.
Image read_as_rgb(const TiffFile& file, const TiffPage& page, int orientation, bool is_legacy) {
  std::vector<uint32_t> abgr(page.height * page.width);
  // Asked for the file's own orientation, libtiff leaves the pixels where they are.
  file.check(TIFFReadRGBAImageOriented(file.get(), page.width, page.height, abgr.data(),
                                       orientation, 1) != 0);
  const int64_t extras = is_legacy ? 0 : std::ssize(page.extras);
  Image image({page.height, page.width, 3 + extras});
  for (size_t i = 0; i < abgr.size(); ++i) std::memcpy(&image.bytes[i * (3 + extras)], &abgr[i], 3);
  if (extras == 0) return image;
  const Image samples = read_samples(file, page);
  if (page.bits != 8 || samples.format.type != DType::u8) {
    throw InputError("its TIFF colours are not RGB, and its extra bands not 8-bit; save it as RGB");
  }
  copy_channels(samples, {page.samples - extras, page.samples}, image, 3);
  image.alpha = alpha_in(image, page);
  return image;
}

/// The page has a palette of at most 8 bits. Its colours have 16 bits each.
Image read_indices(const TiffFile& file, const TiffPage& page) {
  Image image = read_samples(file, page);
  const uint16_t* red = nullptr;
  const uint16_t* green = nullptr;
  const uint16_t* blue = nullptr;
  file.check(TIFFGetField(file.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0);
  for (int index = 0; index < 1 << page.bits; ++index) {
    image.palette.push_back(packed_colour(red[index] >> 8, green[index] >> 8, blue[index] >> 8));
  }
  return image;
}

}  // namespace

Image read_tiff_page(const TiffFile& file, const PageOptions& options) {
  TiffPage page(file);
  if (options.ignores_palette && page.colours == PHOTOMETRIC_PALETTE) {
    page.colours = PHOTOMETRIC_MINISBLACK;
  }
  const int orientation = file.field<uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  if (options.keeps_palette && page.colours == PHOTOMETRIC_PALETTE && page.samples == 1 &&
      page.bits <= 8 && page.kind == SAMPLEFORMAT_UINT) {
    return turn_upright(read_indices(file, page), orientation);
  }
  return turn_upright(page.is_direct() ? read_direct(file, page, options.is_legacy)
                                       : read_as_rgb(file, page, orientation, options.is_legacy),
                      orientation);
}

}  // namespace convoy
