// Of a GIF, the first frame on its canvas.
#include <gif_lib.h>

#include <memory>
#include <span>

#include "convoy/base/error.h"
#include "plugins.h"

namespace convoy {
namespace {

class GifReader {
 public:
  explicit GifReader(std::string_view file) : unread_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, on_read, &error));
    if (!gif_) refuse(error);
  }

  Image read_first_frame(bool wants_palette) {
    if (!find_frame()) throw InputError("bad GIF data: it has no image");
    check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* colours = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (colours == nullptr) throw InputError("bad GIF data: it has no palette");
    const Palette palette(colours->Colors, colours->ColorCount);
    Image canvas = empty_canvas(palette);
    // GIF has no other way to store greys, so their indices mean nothing.
    const bool keeps_palette = wants_palette && canvas.format.channels > 2;
    if (keeps_palette) canvas = canvas_of_indices(canvas.format, palette);
    std::vector<GifPixelType> indices(frame.Width);
    for (const int y : line_order()) {
      check(DGifGetLine(gif_.get(), indices.data(), frame.Width));
      uint8_t* line = canvas.at(frame.Top + y, frame.Left);
      if (keeps_palette) {
        std::ranges::copy(indices, line);
      } else {
        paint(indices, palette, canvas.format.channels, line);
      }
    }
    // Some programs leave out the byte that ends the file.
    if (!unread_.empty() && find_frame()) canvas.caveat = first_frame_caveat;
    return canvas;
  }

 private:
  using Palette = std::span<const GifColorType>;

  /// Reads up to the next frame, and notes its transparent colour. False at the end of the file.
  bool find_frame() {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (true) {
      check(DGifGetRecordType(gif_.get(), &record));
      if (record != EXTENSION_RECORD_TYPE) return record == IMAGE_DESC_RECORD_TYPE;
      int kind = 0;
      GifByteType* block = nullptr;  // Its first byte is its length.
      check(DGifGetExtension(gif_.get(), &kind, &block));
      if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
        check(DGifExtensionToGCB(block[0], block + 1, &control_));
      }
      while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
    }
  }

  /// Transparent, and large enough for the frame. It is grey if the whole palette is.
  Image empty_canvas(Palette palette) const {
    const GifImageDesc& frame = gif_->Image;
    check_pixel_count({frame.Height, frame.Width});
    const bool is_grey = std::ranges::all_of(palette, [](const GifColorType& colour) {
      return colour.Red == colour.Green && colour.Red == colour.Blue;
    });
    const ImageFormat format{std::max(gif_->SHeight, frame.Top + frame.Height),
                             std::max(gif_->SWidth, frame.Left + frame.Width), is_grey ? 2 : 4};
    check_pixel_count(format);
    Image canvas(format);
    canvas.alpha = last_channel_as_alpha(format);
    return canvas;
  }

  Image canvas_of_indices(const ImageFormat& size, Palette palette) const {
    Image canvas({size.height, size.width});
    for (const GifColorType& colour : palette) {
      const bool is_transparent = std::ssize(canvas.palette) == control_.TransparentColor;
      canvas.palette.push_back(is_transparent
                                   ? transparent_colour
                                   : packed_colour(colour.Red, colour.Green, colour.Blue));
    }
    return canvas;
  }

  /// The frame's lines, in the order in which they are stored.
  std::vector<int> line_order() const {
    using Passes = std::vector<std::pair<int, int>>;  // Each is a first line and a step.
    const GifImageDesc& frame = gif_->Image;
    std::vector<int> lines;
    for (const auto& [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < frame.Height; y += step) lines.push_back(y);
    }
    return lines;
  }

  void paint(std::span<const GifPixelType> indices, Palette palette, int64_t channels,
             uint8_t* pixel) const {
    for (const GifPixelType index : indices) {
      const bool is_transparent = index == control_.TransparentColor;
      if (index < palette.size()) {
        const std::array rgb{palette[index].Red, palette[index].Green, palette[index].Blue};
        std::copy_n(rgb.begin(), channels - 1, pixel);
      } else if (!is_transparent) {
        throw InputError("bad GIF data: a pixel's colour is not in the palette");
      }
      pixel[channels - 1] = is_transparent ? 0 : 255;
      pixel += channels;
    }
  }

  void check(int status) const {
    if (status == GIF_ERROR) refuse(gif_->Error);
  }

  [[noreturn]] void refuse(int error) const {
    const char* cause = unread_.empty() ? "the file is truncated" : GifErrorString(error);
    throw InputError("bad GIF data: {}", cause != nullptr ? cause : "it is corrupt");
  }

  static int on_read(GifFileType* gif, GifByteType* data, int count) {
    std::string_view& unread = static_cast<GifReader*>(gif->UserData)->unread_;
    const size_t found = unread.copy(reinterpret_cast<char*>(data), count);
    unread.remove_prefix(found);
    return static_cast<int>(found);
  }

  static void close(GifFileType* gif) { DGifCloseFile(gif, nullptr); }

  std::string_view unread_;
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif_{nullptr, close};
};

Image decode_gif(std::string_view file, const DecodeOptions& options) {
  return GifReader(file).read_first_frame(options.keeps_palette);
}

}  // namespace
}  // namespace convoy

extern "C" const convoy::Codec* convoy_gif_plugin() {
  static const convoy::Codec codec{convoy::decode_gif};
  return &codec;
}
