#include "convoy/weights/weight_file.h"

#include <algorithm>

#include "convoy/base/input_limits.h"
#include "convoy/graph/target_scaling.h"
#include "convoy/weights/safetensors.h"
#include "digests.h"

namespace convoy {
namespace {

/// The values of a variable that is no weight. None if the checkpoint lacks it.
std::vector<float> saved_state(const TensorFileReader& checkpoint, const char* variable) {
  const std::string name = fmt::format("state/{}", variable);
  if (!is_among(name, checkpoint.names())) return {};
  std::vector<float> values(element_count(checkpoint.shape(name)));
  checkpoint.read(name, values);
  return values;
}

}  // namespace

bool starts_like_hdf5(const Path& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return false;  // A pipe would block.
  const MappedFile file(path);
  std::string start(std::min<int64_t>(file.size(), 4), '\0');
  file.read({0, std::ssize(start)}, start.data());
  return start == "\x89HDF";
}

WeightFile::WeightFile(const Path& path) : path_(path) {
  if (starts_like_hdf5(path)) {
    open_checkpoint();
  } else {
    open_safetensors();
  }
}

WeightFile::~WeightFile() = default;

void WeightFile::open_checkpoint() {
  checkpoint_bytes_ = std::make_unique<MappedFile>(path_);
  checkpoint_ = std::make_unique<TensorFileReader>(path_);
  header_ = verify_checkpoint(*checkpoint_, path_);
  shapes_ = weight_shapes_in(*checkpoint_);
  class_weights_ = saved_state(*checkpoint_, "class_weights");
  target_scaling_ = saved_state(*checkpoint_, target_scaling_variable);
}

void WeightFile::open_safetensors() {
  safetensors_ = std::make_unique<SafetensorsReader>(path_);
  const Tree& metadata = safetensors_->metadata();
  if (metadata.has(export_version_key)) read_export_metadata(metadata);
  const auto& entries = safetensors_->entries();
  for (const auto& [name, entry] : entries) shapes_[name] = entry.shape;
  for (const auto& [name, entry] : entries) {
    if (entry.dtype != "I8") continue;
    const auto scales = entries.find(name + scale_suffix);
    if (element_count(entry.shape) == 0 || entry.shape.empty() || scales == entries.end() ||
        scales->second.dtype != "F32" || scales->second.shape != Shape{entry.shape[0]}) {
      throw InputError(
          "{}: the int8 tensor '{}' has no '{}{}' with a float for each row; save it as float32",
          path_, name, name, scale_suffix);
    }
    shapes_.erase(scales->first);
  }
}

void WeightFile::read_export_metadata(const Tree& metadata) {
  const int64_t version = leading_integer(metadata.text_or(export_version_key, ""));
  if (version > export_format_version) {
    throw NewerFormatError(path_, "export", version, export_format_version);
  }
  precision_ = metadata.text_or("precision", precision_);
  header_ = {.step = leading_integer(metadata.text_or("step", "")),
             .job = metadata.text_or("job", ""),
             .data = metadata.text_or("data", ""),
             .weights_hash = metadata.text_or("weights_hash", ""),
             .inputs = metadata.text_or("inputs", "")};
  const auto numbers_at = [&](const char* key) {
    const Tree list = parse_json(metadata.text_or(key, "[]"), path_, input_limit::json_values);
    return transformed(list.items(),
                       [](const Tree& item) { return static_cast<float>(item.real()); });
  };
  class_weights_ = numbers_at("class_weights");
  target_scaling_ = numbers_at("target_mean");
  append(target_scaling_, numbers_at("target_std"));
}

std::string WeightFile::content_hash() const {
  if (checkpoint_) return header_.weights_hash;
  Digests digests;
  std::vector<float> values;
  for (const auto& [name, shape] : shapes_) {
    if (!safetensors_->holds_weights(name)) continue;
    values.resize(element_count(shape));
    read(name, values);
    digests.add(fmt::format("{}{}", weights_prefix, name), shape, values);
  }
  return digests.weights_hash();
}

void WeightFile::read(const std::string& name, std::span<float> values) const {
  if (checkpoint_) return checkpoint_->read(fmt::format("{}{}", weights_prefix, name), values);
  safetensors_->read(name, values);
  if (safetensors_->entries().at(name).dtype != "I8") return;
  std::vector<float> scales(shapes_.at(name)[0]);
  safetensors_->read(name + scale_suffix, scales);
  const size_t width = values.size() / scales.size();
  for (size_t i = 0; i < values.size(); ++i) values[i] *= scales[i / width];
}

std::optional<MappedTensor> WeightFile::map(const std::string& name) const {
  if (checkpoint_) {
    const std::optional<int64_t> offset =
        checkpoint_->plain_offset(fmt::format("{}{}", weights_prefix, name));
    if (!offset || *offset % size_of(DType::f32) != 0) return std::nullopt;
    return MappedTensor{
        checkpoint_bytes_->map({*offset, *offset + byte_count(shapes_.at(name), DType::f32)})};
  }
  const SafetensorsEntry& entry = safetensors_->entries().at(name);
  static const std::map<std::string, DType> mappable{
      {"F32", DType::f32}, {"F16", DType::f16}, {"BF16", DType::bf16}, {"I8", DType::u8}};
  const auto type = mappable.find(entry.dtype);
  if (type == mappable.end() || entry.bytes.begin % size_of(type->second) != 0) return std::nullopt;
  MappedTensor tensor{safetensors_->file().map(entry.bytes), type->second};
  if (tensor.type != DType::u8) return tensor;
  const std::optional<MappedTensor> scales = map(name + scale_suffix);
  if (!scales) return std::nullopt;
  tensor.scales = scales->values;
  return tensor;
}

}  // namespace convoy
