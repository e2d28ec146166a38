// Arrays, images and weights.
#include <algorithm>
#include <bit>

#include "convert/sources/source.h"
#include "convoy/base/plugin.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/values.h"
#include "convoy/weights/weight_file.h"
#include "fuzz/target.h"

namespace convoy::fuzz {
namespace {

using namespace std::string_literals;

/// The parts of an input, under the `names`.
class InputFiles final : public FileSet {
 public:
  InputFiles(std::string_view input, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const size_t end = input.find(next_file);
      entries_.push_back({name, std::ssize(entries_), name.ends_with(".npy")});
      contents_.push_back(input.substr(0, end));
      if (end == std::string::npos) break;
      input.remove_prefix(end + next_file.size());
    }
  }

  bool is_archive() const override { return false; }
  std::unique_ptr<Stream> open(size_t index) override { return stream_of(contents_[index]); }
  std::string name_of(size_t index) const override { return entries_[index].path; }

 private:
  std::vector<std::string_view> contents_;
};

void decode_items(const Catalogue& catalogue) {
  for (const Item& item : catalogue.items) {
    ensure(item.label < catalogue.classes.size(), "each label has a class");
    item.reader->decode(item.position, item.reader->fetch(item.position), 0);
  }
}

void parse_idx(std::string_view input) {
  InputFiles files(input, {"train-images-idx3-ubyte", "train-labels-idx1-ubyte"});
  Catalogue catalogue;
  add_idx_files(files, catalogue);
  decode_items(catalogue);
}

void parse_npy(std::string_view input) {
  InputFiles files(input, {"x.npy", "y.npy"});
  Catalogue catalogue;
  add_numpy_arrays(files, {"", "arrays.npz"}, {}, catalogue);
  ensure(!catalogue.items.empty(), "arrays that are accepted have rows");
  decode_items(catalogue);
}

void parse_image(std::string_view input) {
  const Image image = decode_image(input, {});
  ensure(std::ssize(image.bytes) == image.format.bytes(), "an image has all its pixels");
}

/// A few runs can rightly stand for a huge picture, which would only slow the search.
void parse_bmp(std::string_view input) {
  std::array<double, 2> size{};
  read_values(input.substr(std::min<size_t>(18, input.size())), {'i', 4}, size);
  const double pixels = std::abs(size[0] * size[1]);
  if (pixels < 1e5 || pixels > 1e8) parse_image(input);
}

void parse_exif(std::string_view input) {
  const int orientation = exif_orientation(input);
  ensure(orientation >= 1 && orientation <= 8, "an orientation is one of eight");
}

void parse_safetensors(std::string_view input) {
  const Path path = scratch_file("weights.safetensors", input);
  try {
    const WeightFile file(path);
    for (const auto& [name, shape] : file.shapes()) {
      std::vector<float> values(element_count(shape));
      file.read(name, values);
      file.map(name);
    }
  } catch (const InputError& error) {
    ensure(contains(error.what(), path.native()), "a refusal names the file");
    throw;
  }
}

std::string little_endian(int64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

std::vector<std::string> npy_seeds() {
  const std::string images =
      fmt::format("{}{}", npy_file("|u1", "2, 2, 3", "abcdefghijkl"), next_file);
  return {images + npy_file("<i2", "2,", "\1\0\0\0"s),
          images + npy_file("|b1", "2, 2", "\1\0\0\1"s),
          images + npy_file("<U1", "2,", "a\0\0\0b\0\0\0"s),
          npy_file(">f4", "1, 3, 1, 2", std::string(24, 'A')),
          npy_file("<i8", "1, 1, 1, 2, 3", std::string(48, '\0'))};
}

std::vector<std::string> safetensors_seeds() {
  return {
      safetensors_file(R"({"a.bias":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},)"
                       R"("b.bias":{"dtype":"BF16","shape":[2],"data_offsets":[8,12]},)"
                       R"("w":{"dtype":"F64","shape":[1,1],"data_offsets":[12,20]}})",
                       20),
      safetensors_file(
          fmt::format("{{\"__metadata__\":{{\"convoy_format_version\":\"1\",\"class_weights\":\"[1,"
                      "2.5]\"}},\"w\":{{\"dtype\":\"I8\",\"shape\":[2,2],\"data_offsets\":[8,12]}},"
                      "\"w{}\":{{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}}}",
                      scale_suffix),
          12)};
}

std::vector<std::string> bmp_seeds() {
  const std::string palette = "\0\0\0\0\1\2\3\0"s;
  return {bmp_file(40, 24, 0, "", std::string(24, 'x')),
          bmp_file(40, 1, 0, palette, "\0\0\0\0\x80\0\0\0"s),
          bmp_file(108, 32, 0, "", std::string(32, 'x')),
          bmp_file(40, 8, 1, palette, "\4\1\0\0\0\3\1\0\1\0\0\1"s),
          bmp_file(40, 4, 2, palette, "\2\x10\0\2\1\1\0\3\1\x10\0\1"s)};
}

}  // namespace

std::string npy_file(const std::string& type, const std::string& shape, const std::string& values) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}\n", type, shape);
  return fmt::format("{}{}{}{}", "\x93NUMPY\1\0"s, little_endian(std::ssize(header), 2), header,
                     values);
}

std::string safetensors_file(const std::string& header, int64_t data_bytes) {
  return fmt::format("{}{}{}", little_endian(std::ssize(header), 8), header,
                     std::string(data_bytes, '\1'));
}

std::string nifti_file(int version, const std::vector<int64_t>& dim, int64_t datatype) {
  const bool is_first = version == 1;
  const int64_t header_bytes = is_first ? 348 : 540;
  std::string file(header_bytes + 100, '\0');
  const auto put = [&](size_t offset, const std::string& bytes) {
    file.replace(offset, bytes.size(), bytes);
  };
  const int width = is_first ? 2 : 8;
  put(0, little_endian(header_bytes, 4));
  put(is_first ? 344 : 4, is_first ? "n+1" : "n+2\0\r\n\x1a\n"s);
  put(is_first ? 70 : 12, little_endian(datatype, 2));
  for (size_t i = 0; i < dim.size(); ++i) {
    put((is_first ? 40 : 16) + i * width, little_endian(dim[i], width));
  }
  put(is_first ? 108 : 168,
      is_first ? little_endian(std::bit_cast<int32_t>(352.0F), 4) : little_endian(544, 8));
  return file;
}

std::string bmp_file(int64_t header_bytes, int64_t bits, int64_t coding, const std::string& palette,
                     const std::string& pixels) {
  std::string header = fmt::format("{}{}{}{}{}{}", little_endian(header_bytes, 4),
                                   little_endian(4, 4), little_endian(2, 4), little_endian(1, 2),
                                   little_endian(bits, 2), little_endian(coding, 4));
  header.resize(std::max(header_bytes, std::ssize(header)));
  return fmt::format("BM{}{}{}{}{}", std::string(8, '\0'),
                     little_endian(14 + header_bytes + std::ssize(palette), 4), header, palette,
                     pixels);
}

std::vector<Target> array_targets() {
  const std::string idx = fmt::format("{}{}{}", "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\3abcdef"s,
                                      next_file, "\0\0\x08\1\0\0\0\2\1\0"s);
  std::vector<Target> targets{
      {"idx", parse_idx, {idx}, 1000},
      {"npy", parse_npy, npy_seeds(), 2000},
      {"npy_image",
       parse_image,
       {npy_file("<f2", "2, 2", "abcdefgh"), npy_file(">u2", "3, 1, 2", "abcdefghijkl")},
       2000},
      {"exif", parse_exif, {"Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0"s}, 200},
      {"safetensors", parse_safetensors, safetensors_seeds(), 2000}};
  if (std::filesystem::exists(plugin_path("bmp"))) {
    targets.push_back({"bmp", parse_bmp, bmp_seeds(), 2000});
  }
  if (std::filesystem::exists(plugin_path("nifti"))) {
    targets.push_back({"nifti",
                       parse_image,
                       {nifti_file(1, {3, 2, 3, 2}, 4), nifti_file(2, {4, 2, 1, 2, 3}, 16)},
                       2000});
  }
  return targets;
}

}  // namespace convoy::fuzz
