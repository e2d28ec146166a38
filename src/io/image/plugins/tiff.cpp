// Joins a TIFF's pages into an image or a volume. They are slices, unless the file's description
// says that they take turns among channels or time points.
#include <cmath>

#include "plugins.h"
#include "tiff_file.h"
#include "tiff_stack.h"

namespace convoy {
namespace {

TiffSummary summary_of(const TiffFile& file) {
  const ImageFormat page{file.field<uint32_t>(TIFFTAG_IMAGELENGTH, 0),
                         file.field<uint32_t>(TIFFTAG_IMAGEWIDTH, 0),
                         file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)};
  check_pixel_count(page);
  return {file.text(TIFFTAG_IMAGEDESCRIPTION), TIFFNumberOfDirectories(file.get()), page.channels,
          page.values()};
}

std::optional<TiffStack> described_stack(const TiffSummary& file, bool is_legacy) {
  if (is_legacy) {
    // 0.1.0 refused ImageJ's channels, so no model has learnt them as slices.
    return imagej_number(file.description, "channels") > 1 ? imagej_stack(file) : std::nullopt;
  }
  for (const auto describe : {ome_stack, imagej_stack, tifffile_stack}) {
    if (std::optional<TiffStack> stack = describe(file)) return stack;
  }
  return std::nullopt;
}

/// In the file's own unit, since the --spacing that datasets and models record is in that unit.
std::array<double, 3> imagej_spacing(const TiffFile& file, const std::string& description) {
  const double depth = imagej_number(description, "spacing");
  const double down = file.field<float>(TIFFTAG_YRESOLUTION, 0);
  const double across = file.field<float>(TIFFTAG_XRESOLUTION, 0);
  if (!(depth > 0 && down > 0 && across > 0) || !std::isfinite(depth * down * across)) return {};
  return {depth, 1 / down, 1 / across};
}

/// GDAL may mark missing data by the zeros of a page that follows. It applies to the last slice.
void apply_mask(const Image& mask, Image& stack) {
  const ImageFormat& format = stack.format;
  if (mask.format != ImageFormat{format.height, format.width}) return;
  uint8_t* slice = stack.at((format.slices() - 1) * format.height, 0);
  for (int64_t pixel = 0; pixel < format.height * format.width; ++pixel) {
    if (mask.bytes[pixel] != 0) continue;
    std::fill_n(slice + pixel * format.pixel_bytes(), format.pixel_bytes(), 0);
    stack.caveat = no_data_caveat;
  }
}

/// Each page is a slice, apart from previews and masks.
Image read_slices(const TiffFile& file, const PageOptions& options) {
  const bool is_legacy = options.is_legacy;
  Image stack = read_tiff_page(file, options);
  const ImageFormat slice = stack.format;
  while (file.next_page()) {
    const auto role = file.field<uint32_t>(TIFFTAG_SUBFILETYPE, 0);
    if ((role & FILETYPE_REDUCEDIMAGE) != 0) continue;
    const Image page = read_tiff_page(file, options);
    if ((role & FILETYPE_MASK) != 0) {
      apply_mask(page, stack);
    } else if (page.format == slice) {
      stack.format.depth = stack.format.slices() + 1;
      check_pixel_count(stack.format);
      append(stack.bytes, page.bytes);
      if (page.caveat != nullptr) stack.caveat = page.caveat;
    } else if (page.format.height < slice.height && page.format.width < slice.width && !is_legacy) {
      stack.caveat = "left out the pages of TIFF files that are smaller than their first";
    } else {
      stack.bytes.resize(slice.bytes());
      stack.format = slice;
      stack.caveat = "took only the first page of TIFF files whose pages differ in size or type";
      break;
    }
  }
  stack.is_measurement = stack.format.is_volume();
  return stack;
}

/// Where a stack's planes go. Time takes the place of depth if there is only one slice. Otherwise
/// the channels are those of the first time point, then those of the second, and so on.
class StackAxes {
 public:
  explicit StackAxes(const StackIndex& sizes) : sizes_(sizes) {}

  bool has_time_as_channels() const { return sizes_[0] > 1 && sizes_[1] > 1; }
  int64_t depth() const { return sizes_[0] > 1 ? sizes_[0] : sizes_[1] > 1 ? sizes_[1] : 0; }
  int64_t planes_in_slice() const { return (has_time_as_channels() ? sizes_[1] : 1) * sizes_[2]; }
  int64_t slice_of(const StackIndex& place) const { return sizes_[0] > 1 ? place[0] : place[1]; }
  int64_t rank_in_slice(const StackIndex& place) const {
    return (has_time_as_channels() ? place[1] * sizes_[2] : 0) + place[2];
  }

 private:
  StackIndex sizes_;
};

/// Black, with room for all planes that are like `plane`.
Image empty_stack(const Image& plane, const TiffStack& stack) {
  const StackAxes axes(stack.sizes);
  ImageFormat format = plane.format;
  format.channels *= axes.planes_in_slice();
  format.depth = axes.depth();
  check_pixel_count(format);
  Image image = plane.with_format(format);
  if (axes.planes_in_slice() > 1) image.alpha.reset();  // No one channel covers the others.
  image.is_measurement = stack.places.size() > 1;
  image.spacing = stack.spacing;
  if (axes.has_time_as_channels())
    image.caveat = "stored the time points of 3-D stacks as channels";
  if (stack.caveat != nullptr) image.caveat = stack.caveat;
  return image;
}

Image read_stack(const TiffFile& file, const TiffStack& stack, bool keeps_palette) {
  const StackAxes axes(stack.sizes);
  std::optional<Image> image;
  ImageFormat plane_format;
  int64_t current_page = 0;
  for (const auto& [page, place] : stack.places) {
    for (; current_page < page; ++current_page) file.check(file.next_page());
    const Image plane = read_tiff_page(
        file, {.ignores_palette = stack.sizes[2] > 1, .keeps_palette = keeps_palette});
    if (!image) {
      image = empty_stack(plane, stack);
      plane_format = plane.format;
    }
    if (plane.format != plane_format) {
      throw InputError("the pages that its description calls one stack differ in size or type");
    }
    const int64_t channels = plane_format.channels;
    copy_channels(plane, {0, channels}, *image, axes.rank_in_slice(place) * channels,
                  axes.slice_of(place));
  }
  return std::move(image).value();
}

Image decode_tiff(std::string_view bytes, const DecodeOptions& options) {
  const TiffFile file(bytes);
  const TiffSummary summary = summary_of(file);
  const std::array<double, 3> spacing = imagej_spacing(file, summary.description);
  const std::optional<TiffStack> stack = described_stack(summary, options.legacy_tiff);
  Image image = stack ? read_stack(file, *stack, options.keeps_palette)
                      : read_slices(file, {.is_legacy = options.legacy_tiff,
                                           .keeps_palette = options.keeps_palette});
  if (spacing[0] > 0) image.spacing = spacing;
  return image;
}

}  // namespace
}  // namespace convoy

extern "C" const convoy::Codec* convoy_tiff_plugin() {
  static const convoy::Codec codec{.decode = convoy::decode_tiff,
                                   .encode = convoy::encode_tiff_stack};
  return &codec;
}
