#include <algorithm>
#include <cmath>

#include "convoy/weights/safetensors.h"
#include "convoy/weights/weight_file.h"

namespace convoy {
namespace {

constexpr float largest_int8 = 127;

template <class T>
std::string as_bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::vector<float> read_whole(const WeightFile& weights, const ExportContent& content,
                              const std::string& name) {
  const std::string& source = content.tensors.at(name).source;
  std::vector<float> values(element_count(weights.shapes().at(source)));
  if (content.merges_adapters) {
    weights.read_merged(source, values);
  } else {
    weights.read(source, values);
  }
  return values;
}

/// They take each row's largest value to 127.
std::vector<float> row_scales(const std::vector<float>& values, int64_t rows) {
  std::vector<float> scales(rows);
  const size_t width = values.size() / rows;
  for (size_t i = 0; i < values.size(); ++i) {
    scales[i / width] = std::max(scales[i / width], std::abs(values[i]) / largest_int8);
  }
  return scales;
}

std::vector<int8_t> in_int8(const std::vector<float>& values, int64_t rows) {
  const std::vector<float> scales = row_scales(values, rows);
  std::vector<int8_t> bytes(values.size());
  const size_t width = values.size() / rows;
  for (size_t i = 0; i < values.size(); ++i) {
    const float scale = scales[i / width];
    if (scale == 0) continue;
    bytes[i] =
        static_cast<int8_t>(std::clamp(std::rint(values[i] / scale), -largest_int8, largest_int8));
  }
  return bytes;
}

Tree metadata_for(const WeightFile& weights, const ExportContent& content,
                  const std::string& precision) {
  const CheckpointHeader& header = weights.header();
  Tree metadata = Tree::table({{"format", "pt"},
                               {export_version_key, fmt::to_string(export_format_version)},
                               {"precision", precision},
                               {"step", fmt::to_string(header.step)},
                               {"weights_hash", header.weights_hash},
                               {"data", header.data},
                               {"inputs", header.inputs},
                               {"job", content.job}});
  if (!header.modules.empty()) metadata.set("modules", header.modules);
  if (!weights.class_weights().empty()) {
    metadata.set("class_weights", to_json(Tree::list_of(weights.class_weights())));
  }
  if (const std::vector<float>& scaling = weights.target_scaling(); !scaling.empty()) {
    const auto middle = scaling.begin() + std::ssize(scaling) / 2;
    metadata.set("target_mean", to_json(Tree::list_of(std::vector(scaling.begin(), middle))));
    metadata.set("target_std", to_json(Tree::list_of(std::vector(middle, scaling.end()))));
  }
  if (!weights.lora_scales().empty() && !content.merges_adapters) {
    Tree scales = Tree::table();
    for (const auto& [linear, scale] : weights.lora_scales()) scales.add(linear, scale);
    metadata.set("lora_scales", to_json(scales));
  }
  return metadata;
}

}  // namespace

void export_weights(const WeightFile& weights, const ExportContent& content, const Path& output,
                    const std::string& precision) {
  std::map<std::string, SafetensorsEntry> entries;
  for (const auto& [name, tensor] : content.tensors) {
    const Shape& shape = tensor.shape;
    // Vectors are small, and a variance may need all of its range.
    const bool is_kept = precision == "fp32" || shape.size() < 2;
    entries[name] = {is_kept ? "F32" : (precision == "fp16" ? "F16" : "I8"), shape};
    if (tensor.source.empty()) entries[name].dtype = tensor.dtype;
    if (entries[name].dtype == "I8") entries[name + scale_suffix] = {"F32", {shape[0]}};
  }
  write_safetensors(
      output, entries, metadata_for(weights, content, precision), [&](const std::string& name) {
        const SafetensorsEntry& entry = entries.at(name);
        if (!content.tensors.contains(name)) {
          // Scales lie before all int8 tensors. Reading each twice keeps only one in memory.
          const std::string owner = name.substr(0, name.rfind(scale_suffix));
          return as_bytes(row_scales(read_whole(weights, content, owner), entry.shape[0]));
        }
        if (content.tensors.at(name).source.empty()) return content.tensors.at(name).bytes;
        const std::vector<float> values = read_whole(weights, content, name);
        if (entry.dtype == "F16") return safetensors_bytes(values, DType::f16, name);
        return entry.dtype == "I8" ? as_bytes(in_int8(values, entry.shape[0])) : as_bytes(values);
      });
}

bool is_export(const Path& path) {
  try {
    return SafetensorsReader(path).metadata().has(export_version_key);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace convoy
