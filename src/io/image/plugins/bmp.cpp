// stb reads BMP, but it knows no run-length coding and takes a truncated file's pixels for black.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>

#include <climits>
#include <memory>

#include "convoy/base/error.h"
#include "convoy/io/image/values.h"
#include "convoy/io/unaligned.h"
#include "plugins.h"

namespace convoy {
namespace {

// Offsets in the file.
constexpr size_t bmp_pixels_field = 10;
constexpr size_t bmp_info_field = 14;
constexpr size_t bmp_bits_field = 28;
constexpr size_t bmp_coding_field = 30;

// Sizes of the header that starts at the info field.
constexpr int64_t bmp_v3_bytes = 56;
constexpr int64_t bmp_v4_bytes = 108;

int64_t field_at(std::string_view file, size_t offset, int64_t bytes) {
  double value = 0;
  read_values(file.substr(std::min(offset, file.size())), {'i', bytes}, {&value, 1});
  return static_cast<int64_t>(value);
}

struct BmpHeader {
  explicit BmpHeader(std::string_view file)
      : pixels(field_at(file, bmp_pixels_field, 4)),
        palette(int64_t{bmp_info_field} + field_at(file, bmp_info_field, 4)),
        is_os2(palette == 26),
        width(field_at(file, 18, is_os2 ? 2 : 4)),
        height(std::abs(is_os2 ? field_at(file, 20, 2) : field_at(file, 22, 4))),
        bits(field_at(file, is_os2 ? 24 : bmp_bits_field, 2)),
        coding(is_os2 ? 0 : field_at(file, bmp_coding_field, 4)) {
    check_pixel_count({height, width});
    const bool has_all_fields = is_os2 || palette >= 54;
    if (pixels < palette || !has_all_fields || bits < 1) {
      throw InputError("bad BMP data: its header is damaged");
    }
    if (pixels > std::ssize(file)) throw InputError("bad BMP data: the file is truncated");
  }

  bool has_runs() const { return (coding == 1 && bits == 8) || (coding == 2 && bits == 4); }
  bool has_v3_masks() const { return coding == 3 && palette == bmp_info_field + bmp_v3_bytes; }
  int64_t line_bytes(int64_t depth) const { return ceil_div(width * depth, 32) * 4; }

  int64_t pixels;
  int64_t palette;
  bool is_os2;
  int64_t width;
  int64_t height;
  int64_t bits;
  int64_t coding;
};

/// The same picture as a plain BMP of 8 bits.
std::string without_runs(std::string_view file, const BmpHeader& header) {
  std::string plain(file.substr(0, header.pixels));
  plain.at(bmp_bits_field) = 8;
  plain.at(bmp_coding_field) = 0;
  plain.resize(header.pixels + header.height * header.line_bytes(8));
  size_t at = header.pixels;
  const auto next = [&] { return static_cast<int>(field_at(file, at++, 1) & 0xff); };
  int64_t x = 0;
  int64_t y = 0;
  // The `index`th pixel of a run: with 4 bits, the halves of a byte take turns.
  const auto put = [&](int byte, int index) {
    const int colour = header.bits == 8 ? byte : (index % 2 == 0 ? byte >> 4 : byte & 15);
    if (x < header.width)
      plain[header.pixels + y * header.line_bytes(8) + x++] = static_cast<char>(colour);
  };
  while (y < header.height) {
    const int count = next();
    const int code = next();
    for (int i = 0; i < count; ++i) put(code, i);
    if (count > 0) continue;
    if (code == 1) break;
    if (code <= 2) {  // the end of a line, or a jump
      x = code == 0 ? 0 : x + next();
      y += code == 0 ? 1 : next();
      continue;
    }
    for (int i = 0, byte = 0; i < code; ++i)
      put(byte = header.bits == 4 && i % 2 == 1 ? byte : next(), i);
    at += (at - header.pixels) % 2;
  }
  return plain;
}

/// The same picture with a longer header. stb misplaces the channels' masks in the one of 56 bytes,
/// in which Photoshop and GIMP save transparency.
std::string with_v4_header(std::string_view file, const BmpHeader& header) {
  std::string longer(file.substr(0, header.palette));
  longer.resize(bmp_info_field + bmp_v4_bytes);
  store_unaligned<uint32_t>(&longer[bmp_info_field], 0, bmp_v4_bytes);
  store_unaligned<uint32_t>(&longer[bmp_pixels_field], 0, longer.size());
  return longer.append(file.substr(header.pixels));
}

bool has_grey_palette(std::string_view file, const BmpHeader& header) {
  const int64_t entry_bytes = header.is_os2 ? 3 : 4;
  for (int64_t at = header.palette; at + entry_bytes <= header.pixels; at += entry_bytes) {
    if (file[at] != file[at + 1] || file[at] != file[at + 2]) return false;
  }
  return header.bits <= 8;
}

Image decode_bmp(std::string_view file, const DecodeOptions& options) {
  const BmpHeader header(file);
  if (header.has_runs()) return decode_bmp(without_runs(file, header), options);
  if (header.has_v3_masks()) return decode_bmp(with_v4_header(file, header), options);
  const int64_t needed = header.pixels + (header.height - 1) * header.line_bytes(header.bits) +
                         ceil_div(header.width * header.bits, 8);
  if (needed > std::ssize(file)) throw InputError("bad BMP data: the file is truncated");
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(std::min<size_t>(file.size(), INT_MAX));
  int width = 0;
  int height = 0;
  int channels = 0;
  // stb makes a picture opaque whose fourth bytes, which may be mere padding, are all 0.
  const bool has_alpha =
      stbi_info_from_memory(bytes, size, &width, &height, &channels) != 0 && channels == 4;
  channels = has_alpha ? 4 : has_grey_palette(file, header) ? 1 : 3;
  Image image({header.height, header.width, channels});
  if (has_alpha) image.alpha = last_channel_as_alpha(image.format);
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, nullptr, channels), stbi_image_free);
  if (!pixels || width != header.width || height != header.height) {
    throw InputError("bad BMP data: {}", pixels ? "its header is damaged" : stbi_failure_reason());
  }
  std::copy_n(pixels.get(), image.bytes.size(), image.bytes.data());
  return image;
}

}  // namespace
}  // namespace convoy

extern "C" const convoy::Codec* convoy_bmp_plugin() {
  static const convoy::Codec codec{convoy::decode_bmp};
  return &codec;
}
