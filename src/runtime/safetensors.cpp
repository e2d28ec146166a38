#include "convoy/runtime/safetensors.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr int64_t length_bytes = 8;
constexpr int64_t largest_header = 100'000'000;  // the format's own limit

float from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -size : size;
}

float from_bfloat(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

/// 0 for a type that is not a float.
int64_t float_width(const std::string& dtype) {
  if (dtype == "F16" || dtype == "BF16") return 2;
  if (dtype == "F32") return 4;
  return dtype == "F64" ? 8 : 0;
}

void read_at(const Path& path, Range bytes, void* destination) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(bytes.begin);
  if (!file.read(static_cast<char*>(destination), bytes.size())) {
    throw InputError(cat("cannot read ", path, "; it is unreadable or cut short"));
  }
}

template <class Stored, class Convert>
void read_converted(const Path& path, Range bytes, std::span<float> values, Convert convert) {
  std::vector<Stored> stored(values.size());
  read_at(path, bytes, stored.data());
  for (size_t i = 0; i < values.size(); ++i) values[i] = convert(stored[i]);
}

}  // namespace

SafetensorsReader::SafetensorsReader(Path path) : path_(std::move(path)) {
  std::error_code error;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path_, error));
  if (error) throw InputError(cat("cannot read ", path_, ": ", error.message()));
  int64_t length = 0;
  if (size >= length_bytes) read_at(path_, {0, length_bytes}, &length);
  if (length < 2 || length > std::min(size - length_bytes, largest_header)) {
    throw InputError(cat(path_, " is not a safetensors file; write one with convoy export, or with",
                         " safetensors.torch.save_file(model.state_dict(), path)"));
  }
  std::string text(length, ' ');
  read_at(path_, {length_bytes, length_bytes + length}, text.data());
  const Tree header = parse_json(text, path_);
  for (size_t i = 0; i < header.keys().size(); ++i) {
    const std::string& name = header.keys()[i];
    if (name == "__metadata__") {
      metadata_ = header.items()[i];
    } else {
      entries_[name] = read_entry(name, header.items()[i], {length_bytes + length, size});
    }
  }
}

SafetensorsReader::Entry SafetensorsReader::read_entry(const std::string& name, const Tree& fields,
                                                       Range data) const {
  Entry entry{.dtype = fields.at("dtype").text()};
  for (const Tree& extent : fields.at("shape").items()) entry.shape.push_back(extent.integer());
  const std::vector<Tree>& offsets = fields.at("data_offsets").items();
  const Range span =
      offsets.size() == 2 ? Range{offsets[0].integer(), offsets[1].integer()} : Range{-1, -1};
  const int64_t width = float_width(entry.dtype);
  if (span.begin < 0 || span.end < span.begin || span.end > data.size() ||
      (width != 0 && checked_mul(element_count(entry.shape), width) != span.size())) {
    throw InputError(cat(path_, ": the tensor '", name,
                         "' does not fit its place in the file, which",
                         " is damaged or cut short; copy it again"));
  }
  entry.bytes = {data.begin + span.begin, data.begin + span.end};
  return entry;
}

void SafetensorsReader::read(const std::string& name, std::span<float> values) const {
  const Entry& entry = entries_.at(name);
  ensure(element_count(entry.shape) == std::ssize(values), "the buffer holds the tensor");
  if (entry.dtype == "F32") return read_at(path_, entry.bytes, values.data());
  if (entry.dtype == "F16") return read_converted<uint16_t>(path_, entry.bytes, values, from_half);
  if (entry.dtype == "BF16")
    return read_converted<uint16_t>(path_, entry.bytes, values, from_bfloat);
  if (entry.dtype != "F64") {
    throw InputError(
        cat(path_, ": the tensor '", name, "' has the type ", entry.dtype, "; save it as float32"));
  }
  read_converted<double>(path_, entry.bytes, values,
                         [](double x) { return static_cast<float>(x); });
}

void write_safetensors(const Path& path, const std::map<std::string, Shape>& shapes,
                       const Tree& metadata,
                       const std::function<std::span<const float>(const std::string&)>& values_of) {
  Tree header = Tree::table({{"__metadata__", metadata}});
  int64_t end = 0;
  for (const auto& [name, shape] : shapes) {
    const Shape offsets{end, end + byte_count(shape, DType::f32)};
    header.set(name, Tree::table({{"dtype", "F32"},
                                  {"shape", Tree::list_of(shape)},
                                  {"data_offsets", Tree::list_of(offsets)}}));
    end = offsets[1];
  }
  std::string text = to_json(header);
  const int64_t length = round_up(std::ssize(text), 8);  // keeps the arrays aligned
  text.resize(length, ' ');
  text.insert(0, reinterpret_cast<const char*>(&length), length_bytes);

  PendingFile file(path);
  append_file(file.temporary(), text);
  for (const auto& entry : shapes) {
    const std::span<const float> values = values_of(entry.first);
    append_file(file.temporary(),
                {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  file.publish();
}

}  // namespace convoy
