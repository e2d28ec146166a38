#include "convoy/weights/safetensors.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/kernels/half.h"

namespace convoy {
namespace {

constexpr int64_t length_bytes = 8;

/// 0 for a type that cannot be read.
int64_t width_of(const std::string& dtype) {
  if (dtype == "I8" || dtype == "BOOL") return 1;
  if (dtype == "F16" || dtype == "BF16") return 2;
  if (dtype == "F32") return 4;
  return dtype == "F64" || dtype == "I64" ? 8 : 0;
}

/// Whether its shape takes that many bytes. A type of unknown width takes a bit or more a value.
bool fills(const SafetensorsEntry& entry, int64_t bytes) {
  const int64_t width = width_of(entry.dtype);
  int64_t count = 1;
  for (const int64_t extent : entry.shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count)) return false;
  }
  return width == 0 ? count / 8 <= bytes : bytes % width == 0 && count == bytes / width;
}

template <class Stored>
void read_converted(const MappedFile& file, Range bytes, std::span<float> values) {
  constexpr int64_t values_per_read = 1 << 14;
  constexpr int64_t width = sizeof(Stored);
  std::vector<Stored> stored(values_per_read);
  for (int64_t first = 0; first < std::ssize(values); first += values_per_read) {
    const int64_t count = std::min(values_per_read, std::ssize(values) - first);
    file.read({bytes.begin + first * width, bytes.begin + (first + count) * width}, stored.data());
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kernels::Half<Stored>) {
        values[first + i] = kernels::load<float>(&stored[i]);
      } else {
        values[first + i] = static_cast<float>(stored[i]);
      }
    }
  }
}

template <class Stored>
std::string rounded_bytes(std::span<const float> values, DType type, const std::string& name) {
  std::string bytes(values.size() * sizeof(Stored), '\0');
  auto* rounded = reinterpret_cast<Stored*>(bytes.data());
  for (size_t i = 0; i < values.size(); ++i) {
    kernels::store(&rounded[i], values[i]);
    if (std::isfinite(kernels::load<float>(&rounded[i]))) continue;
    throw InputError("{} holds {}, which is too large for {}; use fp32", name, values[i],
                     type == DType::f16 ? "fp16" : "bf16");
  }
  return bytes;
}

}  // namespace

SafetensorsReader::SafetensorsReader(const Path& path) : path_(path), file_(path) {
  const int64_t size = file_.size();
  int64_t length = 0;
  if (size >= length_bytes) file_.read({0, length_bytes}, &length);
  if (std::string_view(reinterpret_cast<const char*>(&length), length_bytes) == "version ") {
    throw InputError("{} is only a pointer of Git LFS; fetch the file with git lfs pull", path_);
  }
  if (length < 2 || length > size - length_bytes) {
    throw InputError(
        "{} is not a safetensors file; write one with convoy export, or with "
        "safetensors.torch.save_file(model.state_dict(), path)",
        path_);
  }
  if (length > input_limit::safetensors_header_bytes) {
    throw InputError("{}: its header is over the limit of {} bytes; save less metadata", path_,
                     input_limit::safetensors_header_bytes);
  }
  std::string text(length, ' ');
  file_.read({length_bytes, length_bytes + length}, text.data());
  const Tree header = parse_json(text, path_, input_limit::json_values);
  if (!header.is(Tree::Kind::table)) {
    throw InputError("{}: its header is {}, not a table of tensors; save it again", path_,
                     header.describe());
  }
  int64_t unclaimed_bytes = size - length_bytes - length;
  for (size_t i = 0; i < header.keys().size(); ++i) {
    const std::string& name = header.keys()[i];
    if (name == "__metadata__") {
      metadata_ = header.items()[i];
      continue;
    }
    entries_[name] = read_entry(name, header.items()[i], {length_bytes + length, size});
    unclaimed_bytes -= entries_[name].bytes.size();
    if (unclaimed_bytes < 0) {
      throw InputError("{}: its tensors overlap, so it is damaged; save it again", path_);
    }
  }
}

SafetensorsEntry SafetensorsReader::read_entry(const std::string& name, const Tree& fields,
                                               Range data) const {
  SafetensorsEntry entry{.dtype = fields.at("dtype").text()};
  for (const Tree& extent : fields.at("shape").items()) entry.shape.push_back(extent.integer());
  const std::vector<Tree>& offsets = fields.at("data_offsets").items();
  const Range span =
      offsets.size() == 2 ? Range{offsets[0].integer(), offsets[1].integer()} : Range{-1, -1};
  if (span.begin < 0 || span.end < span.begin || span.end > data.size() ||
      !fills(entry, span.size())) {
    throw InputError(
        "{}: the tensor '{}' does not fit its place in the file, which is damaged or cut short; "
        "copy it again",
        path_, name);
  }
  entry.bytes = {data.begin + span.begin, data.begin + span.end};
  return entry;
}

bool SafetensorsReader::holds_weights(const std::string& name) const {
  const std::string& dtype = entries_.at(name).dtype;
  return width_of(dtype) > 0 && dtype != "I64" && dtype != "BOOL";
}

void SafetensorsReader::read(const std::string& name, std::span<float> values) const {
  const SafetensorsEntry& entry = entries_.at(name);
  ensure(element_count(entry.shape) == std::ssize(values), "the buffer holds the tensor");
  if (entry.dtype == "F32") return file_.read(entry.bytes, values.data());
  if (entry.dtype == "F16") return read_converted<kernels::Fp16>(file_, entry.bytes, values);
  if (entry.dtype == "BF16") return read_converted<kernels::Bf16>(file_, entry.bytes, values);
  if (entry.dtype == "F64") return read_converted<double>(file_, entry.bytes, values);
  if (entry.dtype == "I64") return read_converted<int64_t>(file_, entry.bytes, values);
  if (entry.dtype == "I8" || entry.dtype == "BOOL")
    return read_converted<int8_t>(file_, entry.bytes, values);
  throw InputError("{}: the tensor '{}' has the type {}; save it as float32", path_, name,
                   entry.dtype);
}

const char* safetensors_type(DType type) {
  return type == DType::f32 ? "F32" : (type == DType::f16 ? "F16" : "BF16");
}

std::string safetensors_bytes(std::span<const float> values, DType type, const std::string& name) {
  if (type == DType::f16) return rounded_bytes<kernels::Fp16>(values, type, name);
  if (type == DType::bf16) return rounded_bytes<kernels::Bf16>(values, type, name);
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

void write_safetensors(const Path& path, const std::map<std::string, SafetensorsEntry>& entries,
                       const Tree& metadata,
                       const std::function<std::string(const std::string&)>& bytes_of) {
  write_safetensors_by_appending(
      path, entries, metadata,
      [&](const std::string& name, const Path& file) { append_file(file, bytes_of(name)); });
}

void write_safetensors_by_appending(
    const Path& path, const std::map<std::string, SafetensorsEntry>& entries, const Tree& metadata,
    const std::function<void(const std::string& name, const Path& file)>& append) {
  // The format allows no gaps, so the widest come first.
  std::vector<std::string> names = keys_of(entries);
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) {
    return width_of(entries.at(name).dtype);
  });
  Tree header = Tree::table({{"__metadata__", metadata}});
  int64_t end = 0;
  for (const std::string& name : names) {
    const SafetensorsEntry& entry = entries.at(name);
    const Shape offsets{end, end + element_count(entry.shape) * width_of(entry.dtype)};
    header.set(name, Tree::table({{"dtype", entry.dtype},
                                  {"shape", Tree::list_of(entry.shape)},
                                  {"data_offsets", Tree::list_of(offsets)}}));
    end = offsets[1];
  }
  std::string text = to_json(header);
  const int64_t length = round_up(std::ssize(text), 8);  // keeps the arrays aligned
  text.resize(length, ' ');
  text.insert(0, reinterpret_cast<const char*>(&length), length_bytes);

  PendingFile file(path);
  append_file(file.temporary(), text);
  for (const std::string& name : names) append(name, file.temporary());
  file.publish();
}

}  // namespace convoy
