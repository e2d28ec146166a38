#pragma once

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstring>
#include <memory>

#include "convoy/base/error.h"
#include "convoy/io/image/image.h"

namespace convoy {

/// libtiff, reading from memory. It starts at the first page.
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
    throw InputError("bad TIFF data: {}", message_[0] != 0 ? message_.data() : "it is corrupt");
  }

  /// False after the last.
  bool next_page() const {
    if (TIFFLastDirectory(get()) != 0) return false;
    check(TIFFReadDirectory(get()) != 0);
    return true;
  }

  /// A tag of the current page.
  template <class Value>
  Value field(uint32_t tag, Value fallback) const {
    Value value = fallback;
    return TIFFGetField(get(), tag, &value) != 0 ? value : fallback;
  }

  /// Empty if the page lacks the tag. libtiff gives a count with the text of one that it does not
  /// know.
  std::string text(uint32_t tag) const {
    const TIFFField* known = TIFFFindField(get(), tag, TIFF_ASCII);
    if (known == nullptr) return "";
    if (TIFFFieldPassCount(known) == 0) return field<const char*>(tag, "");
    uint32_t count = 0;
    const char* letters = "";
    TIFFGetField(get(), tag, &count, &letters);
    return {letters, strnlen(letters, count)};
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

constexpr const char* no_data_caveat = "set the pixels that are marked as having no data to 0";

struct PageOptions {
  bool is_legacy = false;        ///< As DecodeOptions::legacy_tiff.
  bool ignores_palette = false;  ///< For a channel of a stack, whose palette only tints it.
  bool keeps_palette = false;    ///< As in DecodeOptions.
};

/// The current page, upright and with all its bands. Unsigned values of under 8 bits are stretched
/// to 255, and all others keep their numbers.
Image read_tiff_page(const TiffFile& file, const PageOptions& options);

/// As Codec::encode.
std::string encode_tiff_stack(const Image& image, std::string_view start_of_like);

}  // namespace convoy
