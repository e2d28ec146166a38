#include "codec.h"

#include <algorithm>
#include <array>

#include "convoy/base/error.h"

namespace convoy {
namespace {

using namespace std::string_view_literals;

struct FileFormat {
  std::string_view name;
  std::string_view signature;  ///< "?" stands for any byte.
  const Codec* codec = nullptr;
};

constexpr std::array formats{
    FileFormat{"JPEG", "\xff\xd8\xff", &jpeg_codec},
    FileFormat{"PNG", "\x89PNG", &png_codec},
    FileFormat{"BMP", "BM????\0\0\0\0"sv},
    FileFormat{"GIF", "GIF8?a"},
    FileFormat{"TIFF", "II*\0"sv},
    FileFormat{"TIFF", "MM\0*"sv},
    FileFormat{"WebP", "RIFF????WEBP"},
    FileFormat{"HEIC", "????ftyphei"},
    FileFormat{"HEIC", "????ftypmif1"},
    FileFormat{"AVIF", "????ftypavif"},
};

constexpr std::array<std::string_view, 13> image_extensions{
    ".jpg", ".jpeg", ".jpe",  ".jfif", ".png",  ".bmp", ".gif",
    ".tif", ".tiff", ".webp", ".heic", ".heif", ".avif"};

const FileFormat* find_format(std::string_view start) {
  const auto matches = [](char wanted, char found) { return wanted == '?' || wanted == found; };
  for (const FileFormat& format : formats) {
    const std::string_view head = start.substr(0, format.signature.size());
    if (std::ranges::equal(format.signature, head, matches)) return &format;
  }
  return nullptr;
}

}  // namespace

bool has_image_signature(std::string_view start) {
  return find_format(start) != nullptr;
}

bool has_image_extension(const std::string& name) {
  const std::string lower = lowercase(name);
  return std::ranges::any_of(image_extensions,
                             [&](std::string_view ending) { return lower.ends_with(ending); });
}

const Codec& codec_for(std::string_view start) {
  if (start.empty()) throw InputError("the file is empty");
  const FileFormat* format = find_format(start);
  if (format == nullptr) throw InputError("its content is neither JPEG nor PNG");
  if (format->codec != nullptr) return *format->codec;
  throw InputError(cat("it is in ", format->name, " format, and only JPEG and PNG are read ",
                       "(ImageMagick's `mogrify -format png` converts it)"));
}

}  // namespace convoy
