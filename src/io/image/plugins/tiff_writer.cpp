// Writes an image or a volume as a TIFF file, in memory.
#include <string>

#include "tiff_file.h"

namespace convoy {
namespace {

/// libtiff reads back what it has written, to link each page to the last.
class TiffOutput {
 public:
  TiffOutput()
      : tiff_(TIFFClientOpen("", "w", this, on_read, on_write, on_seek, on_close, on_size, nullptr,
                             nullptr),
              TIFFClose) {
    if (!tiff_) throw std::bad_alloc();
  }

  void add_page(const Image& image, int64_t slice) {
    const ImageFormat& format = image.format;
    const auto set = [&](uint32_t tag, int64_t value) {
      TIFFSetField(tiff_.get(), tag, static_cast<uint32_t>(value));
    };
    set(TIFFTAG_IMAGEWIDTH, format.width);
    set(TIFFTAG_IMAGELENGTH, format.height);
    set(TIFFTAG_ROWSPERSTRIP, format.height);
    set(TIFFTAG_SAMPLESPERPIXEL, format.channels);
    set(TIFFTAG_BITSPERSAMPLE, 8 * size_of(format.type));
    set(TIFFTAG_SAMPLEFORMAT, format.type == DType::f32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    set(TIFFTAG_PHOTOMETRIC, format.channels == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    // libtiff may change the strip that it is given.
    std::vector<uint8_t> strip(image.at(slice * format.height, 0),
                               image.at((slice + 1) * format.height, 0));
    if (TIFFWriteEncodedStrip(tiff_.get(), 0, strip.data(), std::ssize(strip)) < 0 ||
        TIFFWriteDirectory(tiff_.get()) == 0) {
      throw Error("cannot encode page {} of a TIFF file", slice + 1);
    }
  }

  std::string finish() {
    tiff_.reset();
    return std::move(file_);
  }

 private:
  static TiffOutput& self(thandle_t handle) { return *static_cast<TiffOutput*>(handle); }

  static tmsize_t on_read(thandle_t handle, void* buffer, tmsize_t count) {
    TiffOutput& output = self(handle);
    if (output.position_ >= output.file_.size()) return 0;
    const size_t found = output.file_.copy(static_cast<char*>(buffer), count, output.position_);
    output.position_ += found;
    return static_cast<tmsize_t>(found);
  }
  static tmsize_t on_write(thandle_t handle, void* buffer, tmsize_t count) {
    TiffOutput& output = self(handle);
    output.file_.resize(std::max<size_t>(output.file_.size(), output.position_ + count));
    std::memcpy(&output.file_[output.position_], buffer, count);
    output.position_ += count;
    return count;
  }
  static toff_t on_seek(thandle_t handle, toff_t offset, int origin) {
    TiffOutput& output = self(handle);
    const toff_t base = origin == SEEK_CUR ? output.position_ : output.file_.size();
    return output.position_ = origin == SEEK_SET ? offset : base + offset;
  }
  static toff_t on_size(thandle_t handle) { return self(handle).file_.size(); }
  static int on_close(thandle_t /*handle*/) { return 0; }

  std::string file_;
  toff_t position_ = 0;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

}  // namespace

std::string encode_tiff_stack(const Image& image, std::string_view /*start_of_like*/) {
  TiffOutput output;
  for (int64_t slice = 0; slice < image.format.slices(); ++slice) output.add_page(image, slice);
  return output.finish();
}

}  // namespace convoy
