#include "convoy/weights/weight_file.h"

#include <algorithm>

#include "base_record.h"
#include "convoy/base/input_limits.h"
#include "convoy/graph/adapters.h"
#include "convoy/graph/target_scaling.h"
#include "convoy/weights/frozen_base.h"
#include "convoy/weights/huggingface.h"
#include "convoy/weights/safetensors.h"
#include "digests.h"
#include "tensor_source.h"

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

std::map<std::string, float> saved_lora_scales(const TensorFileReader& checkpoint) {
  constexpr std::string_view prefix = "state/";
  std::map<std::string, float> scales;
  for (const std::string& name : checkpoint.names()) {
    if (!name.starts_with(prefix) || !name.ends_with(lora_scale_suffix)) continue;
    const std::string linear = name.substr(prefix.size(), name.rfind('.') - prefix.size());
    checkpoint.read(name, {&scales[linear], 1});
  }
  return scales;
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
  if (is_huggingface_folder(path)) {
    tensors_ = huggingface_tensors(path);
  } else if (names_module_file(path)) {
    tensors_ = state_dict_tensors(path);
  } else if (starts_like_hdf5(path)) {
    open_checkpoint();
  } else {
    open_safetensors();
  }
  check_adapters();
}

WeightFile::~WeightFile() = default;

void WeightFile::open_checkpoint() {
  auto file = std::make_unique<TensorFileReader>(path_);
  is_checkpoint_ = true;
  header_ = verify_checkpoint(*file, path_);
  class_weights_ = saved_state(*file, "class_weights");
  target_scaling_ = saved_state(*file, target_scaling_variable);
  lora_scales_ = saved_lora_scales(*file);
  if (!header_.base.empty()) base_ = find_base(header_, path_);
  tensors_ = with_base_tensors(checkpoint_tensors(std::move(file), path_), header_, path_);
}

void WeightFile::open_safetensors() {
  auto file = std::make_unique<SafetensorsReader>(path_);
  if (file->metadata().has(export_version_key)) read_export_metadata(file->metadata());
  tensors_ = safetensors_tensors(std::move(file), path_);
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
             .inputs = metadata.text_or("inputs", ""),
             .modules = metadata.text_or("modules", "")};
  const auto numbers_at = [&](const char* key) {
    const Tree list = parse_json(metadata.text_or(key, "[]"), path_, input_limit::json_values);
    return transformed(list.items(),
                       [](const Tree& item) { return static_cast<float>(item.real()); });
  };
  class_weights_ = numbers_at("class_weights");
  target_scaling_ = numbers_at("target_mean");
  append(target_scaling_, numbers_at("target_std"));
  const Tree scales =
      parse_json(metadata.text_or("lora_scales", "{}"), path_, input_limit::json_values);
  for (const std::string& linear : scales.keys()) {
    lora_scales_[linear] = static_cast<float>(scales.at(linear).real());
  }
}

const std::map<std::string, Shape>& WeightFile::shapes() const {
  return tensors_->shapes();
}

std::string WeightFile::content_hash() const {
  if (is_checkpoint_) return header_.weights_hash;
  Digests digests;
  std::vector<float> values;
  for (const auto& [name, shape] : shapes()) {
    if (!tensors_->holds_weights(name)) continue;
    values.resize(element_count(shape));
    read(name, values);
    digests.add(fmt::format("{}{}", weights_prefix, name), shape, values);
  }
  return digests.weights_hash();
}

void WeightFile::read(const std::string& name, std::span<float> values) const {
  tensors_->read(name, values);
}

std::optional<MappedTensor> WeightFile::map(const std::string& name) const {
  return shapes().contains(name) ? tensors_->map(name) : std::nullopt;
}

}  // namespace convoy
