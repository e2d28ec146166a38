#include "convoy/io/image/codec.h"

#include <algorithm>
#include <array>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/plugin.h"
#include "convoy/base/units.h"
#include "convoy/io/image/values.h"
#include "plugins.h"

namespace convoy {
namespace {

using namespace std::string_view_literals;

struct CodecPlugin {
  const char* name;
  const char* libraries;
};

constexpr CodecPlugin bmp_plugin{"bmp", "stb_image"};
constexpr CodecPlugin gif_plugin{"gif", "giflib"};
constexpr CodecPlugin nifti_plugin{"nifti", "nifti_clib"};
constexpr CodecPlugin tiff_plugin{"tiff", "libtiff 4.5 or later, and pugixml"};
constexpr CodecPlugin webp_plugin{"webp", "libwebp"};

/// Loads the plug-in when its format is first met.
template <const CodecPlugin& plugin>
const Codec& codec_of() {
  static const Codec* const codec =
      reinterpret_cast<const Codec* (*)()>(load_plugin(plugin.name, plugin.libraries))();
  return *codec;
}

template <const CodecPlugin& plugin>
Image decode_by(std::string_view file, const DecodeOptions& options) {
  return codec_of<plugin>().decode(file, options);
}

struct FileFormat {
  std::string_view name;
  std::string_view signature;  ///< "?" stands for any byte.
  Decoder decode = nullptr;
  size_t offset = 0;
  std::string_view converter = "ImageMagick's `mogrify -format png`";
};

constexpr std::string_view pair_converter = "nibabel's `nib-convert x.hdr x.nii`";

constexpr std::array formats{
    FileFormat{"JPEG", jpeg_signature, decode_jpeg},
    FileFormat{"PNG", "\x89PNG", decode_png},
    FileFormat{"BMP", "BM??????????\0\0?\0\0\0"sv, decode_by<bmp_plugin>},
    FileFormat{"TIFF", "II*\0"sv, decode_by<tiff_plugin>},
    FileFormat{"TIFF", "MM\0*"sv, decode_by<tiff_plugin>},
    FileFormat{"BigTIFF", "II+\0"sv, decode_by<tiff_plugin>},
    FileFormat{"BigTIFF", "MM\0+"sv, decode_by<tiff_plugin>},
    FileFormat{"WebP", "RIFF????WEBP", decode_by<webp_plugin>},
    FileFormat{"NumPy", "\x93NUMPY", decode_npy},
    FileFormat{"NIfTI", "n+1\0"sv, decode_by<nifti_plugin>, 344},
    FileFormat{"NIfTI", "n+2\0"sv, decode_by<nifti_plugin>, 4},
    FileFormat{"two-file NIfTI", "ni1\0"sv, nullptr, 344, pair_converter},
    FileFormat{"DICOM", "DICM", nullptr, 128, "`dcm2niix`"},
    FileFormat{"GIF", "GIF8?a", decode_by<gif_plugin>},
    FileFormat{"HEIC", "????ftyphei"},
    FileFormat{"HEIC", "????ftypmif1"},
    FileFormat{"AVIF", "????ftypavif"},
    FileFormat{"JPEG 2000", "\0\0\0\x0cjP  "sv},
    FileFormat{"JPEG XL", "\0\0\0\x0cJXL "sv},
    FileFormat{"Netpbm", "P5\n"},
    FileFormat{"Netpbm", "P6\n"},
};

constexpr std::array<std::string_view, 21> image_extensions{
    ".jpg",  ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp",  ".heic",
    ".heif", ".avif", ".jp2", ".jxl",  ".pgm", ".ppm", ".dcm", ".npy", ".nii",  ".nii.gz"};

const FileFormat* find_format(std::string_view start) {
  const auto matches = [](char wanted, char found) { return wanted == '?' || wanted == found; };
  for (const FileFormat& format : formats) {
    if (start.size() < format.offset) continue;
    const std::string_view head = start.substr(format.offset, format.signature.size());
    if (std::ranges::equal(format.signature, head, matches)) return &format;
  }
  return nullptr;
}

const FileFormat& readable_format(std::string_view start) {
  if (start.empty()) throw InputError("the file is empty");
  const FileFormat* format = find_format(start);
  if (format == nullptr) {
    throw InputError("its format is none of JPEG, PNG, BMP, GIF, TIFF, WebP, NIfTI and NumPy");
  }
  if (format->decode != nullptr) return *format;
  throw InputError("it is in {} format, which is not read ({} converts it)", format->name,
                   format->converter);
}

/// Enough for any header, even where it has been gzipped.
constexpr int64_t start_bytes = 2 * input_limit::nifti_header_bytes;

/// The most that a file with this `start` has reason to hold.
int64_t plausible_bytes(std::string_view start) {
  const FileFormat& format = readable_format(start);
  if (format.name.ends_with("TIFF")) return input_limit::tiff_file_bytes;
  if (format.name != "NumPy" && format.name != "NIfTI") return input_limit::picture_file_bytes;
  constexpr int64_t padding_bytes = 1 << 20;
  try {
    format.decode(start, {});
    return std::ssize(start) + padding_bytes;
  } catch (const TruncatedImage& cut) {
    return std::ssize(start) + cut.missing_bytes() + padding_bytes;
  }
}

int64_t plausible_packed_bytes(std::string_view start) {
  const int64_t plain = plausible_bytes(inflated(stream_of(start))->read_up_to(start_bytes / 2));
  return plain + start_bytes;  // Noise grows a little.
}

/// Nothing for a file of another format.
std::optional<std::string> nifti_start(std::unique_ptr<Stream> file) {
  std::string start = inflated(std::move(file))->read_up_to(signature_bytes);
  const FileFormat* format = find_format(start);
  if (format == nullptr || format->name != "NIfTI") return std::nullopt;
  return start;
}

}  // namespace

bool has_image_signature(std::string_view start) {
  if (!is_gzip(start)) return find_format(start) != nullptr;
  constexpr int64_t nifti_header_bytes = 348;  // Its signature lies furthest in.
  try {
    return find_format(inflated(stream_of(start))->read_up_to(nifti_header_bytes)) != nullptr;
  } catch (const InputError&) {
    return false;
  }
}

size_t image_extension_length(std::string_view name) {
  const std::string end = lowercase(name.substr(name.size() - std::min<size_t>(name.size(), 8)));
  for (const std::string_view ending : image_extensions) {
    if (end.ends_with(ending)) return ending.size();
  }
  return 0;
}

std::string read_image_file(Stream& stream) {
  std::string start = stream.read_up_to(start_bytes);
  if (std::ssize(start) < start_bytes) return start;
  const int64_t most = is_gzip(start) ? plausible_packed_bytes(start) : plausible_bytes(start);
  std::optional<std::string> file = stream.read_whole(most, std::move(start));
  if (file) return std::move(*file);
  throw InputError("it is over the limit of {} for such an image", format_bytes(most));
}

Image decode_image(std::string_view file, const DecodeOptions& options) {
  if (!is_gzip(file)) return readable_format(file).decode(file, options);
  const std::string plain = read_image_file(*inflated(stream_of(file)));
  return readable_format(plain).decode(plain, options);
}

std::optional<ImageOutline> read_scan_outline(std::unique_ptr<Stream> file) {
  const std::optional<std::string> start = nifti_start(std::move(file));
  if (!start) return std::nullopt;
  return codec_of<nifti_plugin>().outline(*start);
}

std::string encode_tiff(const Image& image) {
  return codec_of<tiff_plugin>().encode(image, "");
}

std::string encode_nifti_like(std::unique_ptr<Stream> scan, const Image& image) {
  const std::optional<std::string> start = nifti_start(std::move(scan));
  if (!start) throw InputError("it is named like a NIfTI file, but is in another format");
  return codec_of<nifti_plugin>().encode(image, *start);
}

}  // namespace convoy
