#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// These need <cstdio> first, and each other in this order.
#include <jpeglib.h>

#include <jerror.h>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/image/codec.h"
#include "jpeg_scan.h"

namespace convoy {
namespace {

constexpr int exif_marker = JPEG_APP0 + 1;

/// The inks are stored inverted, as Adobe's programs write them and all readers assume.
void cmyk_to_rgb(const uint8_t* inks, int64_t pixels, uint8_t* rgb) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, inks += 4) {
    for (int channel = 0; channel < 3; ++channel) *rgb++ = (inks[channel] * inks[3] + 127) / 255;
  }
}

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  void read_header(std::string_view file) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
      jpeg_save_markers(&jpeg_, exif_marker, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    file_ = file;
    first_scan_ = file.substr(file.size() - std::min(file.size(), jpeg_.src->bytes_in_buffer));
    if (jpeg_.jpeg_color_space == JCS_UNKNOWN) {
      throw InputError("it is a JPEG with {} channels, and so neither grey, RGB nor CMYK",
                       jpeg_.num_components);
    }
    orientation_ = find_orientation();
    check_pixel_count({jpeg_.image_height, jpeg_.image_width, channels()});
  }

  Image read_pixels(int64_t size) {
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = reduction_for(size);
    guarded([&] { jpeg_start_decompress(&jpeg_); });
    Image image({jpeg_.output_height, jpeg_.output_width, channels()});
    std::vector<uint8_t> inks(jpeg_.out_color_space == JCS_CMYK ? 4 * image.format.width : 0);
    guarded([&] {
      for (int64_t y = 0; y < image.format.height; ++y) {
        uint8_t* line = inks.empty() ? image.at(y, 0) : inks.data();
        jpeg_read_scanlines(&jpeg_, &line, 1);
        if (!inks.empty()) cmyk_to_rgb(line, image.format.width, image.at(y, 0));
      }
      jpeg_finish_decompress(&jpeg_);
    });
    return turn_upright(std::move(image), orientation_);
  }

 private:
  /// libjpeg leaves a failed call by longjmp, so `calls` must hold nothing with a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) throw InputError("bad JPEG data: {}", message_.data());
    calls();
  }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    auto* reader = static_cast<JpegReader*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, reader->message_.data());
    std::longjmp(reader->escape_, 1);
  }

  /// libjpeg only warns about truncated or corrupt data, and makes up the missing pixels.
  static void on_message(j_common_ptr jpeg, int level) {
    auto* reader = static_cast<JpegReader*>(jpeg->client_data);
    if (level < 0 && !reader->is_harmless(jpeg->err->msg_code)) on_error(jpeg);
  }

  /// Whether the pixels are all there and right, despite that warning.
  bool is_harmless(int warning) {
    if (is_among(warning, {JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL})) return true;
    const bool has_spare_bytes = warning == JWRN_EXTRANEOUS_DATA;
    const bool is_in_header = file_.empty();
    if (is_in_header) return has_spare_bytes;
    if (!has_single_scan(jpeg_)) return has_spare_bytes && is_progressive_padding(jpeg_, file_);
    if (!has_spare_bytes && warning != JWRN_JPEG_EOF) return false;
    is_scan_intact_ = is_scan_intact_ || is_scan_intact(jpeg_, first_scan_);
    return is_scan_intact_;
  }

  /// Each scan of a progressive file is a pass over the whole image, and may take only a few bytes.
  static void on_progress(j_common_ptr jpeg) {
    auto* reader = static_cast<JpegReader*>(jpeg->client_data);
    if (reader->jpeg_.input_scan_number <= input_limit::jpeg_scans) return;
    std::snprintf(reader->message_.data(), reader->message_.size(),
                  "it is over the limit of %d scans", int{input_limit::jpeg_scans});
    std::longjmp(reader->escape_, 1);
  }

  int64_t channels() const { return jpeg_.num_components == 1 ? 1 : 3; }

  int find_orientation() const {
    for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_prefix)) return exif_orientation(data);
    }
    return 1;
  }

  /// Reducing inside the inverse DCT saves most of the work on large photographs. It stops at twice
  /// the wanted size, so that the proper filter has the last word.
  unsigned reduction_for(int64_t size) const {
    const int64_t short_side = std::min(jpeg_.image_height, jpeg_.image_width);
    unsigned reduction = size > 0 ? 8 : 1;
    while (reduction > 1 && short_side / reduction < 2 * size) reduction /= 2;
    return reduction;
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = on_progress};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  int orientation_ = 1;
  std::string_view file_;        ///< Empty until the header has been read.
  std::string_view first_scan_;  ///< With the rest of the file.
  bool is_scan_intact_ = false;  ///< Once that has been checked.
};

}  // namespace

Image decode_jpeg(std::string_view file, const DecodeOptions& options) {
  JpegReader reader;
  reader.read_header(file);
  return reader.read_pixels(options.size);
}

}  // namespace convoy
