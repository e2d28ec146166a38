#include "export_modules.h"

#include <cmath>

#include "convoy/pt2/archive.h"
#include "convoy/session/trained.h"

namespace convoy {
namespace {

template <class T>
std::string bytes_as(const std::vector<double>& values) {
  const std::vector<T> converted =
      transformed(values, [](double value) { return static_cast<T>(value); });
  return {reinterpret_cast<const char*>(converted.data()), converted.size() * sizeof(T)};
}

/// A buffer that is not of floats, or that the weights lack. Checkpoints hold integers as floats,
/// which rounds large ones, so those that the run has not changed come from the module's file.
ExportedTensor exported_buffer(const pt2::Archive& archive, const pt2::StoredTensor& tensor,
                               const WeightFile& weights, const std::string& name) {
  std::vector<double> values(element_count(tensor.meta.shape));
  archive.read(tensor, values);
  const auto found = weights.shapes().find(name);
  if (found != weights.shapes().end() && element_count(found->second) == std::ssize(values)) {
    std::vector<float> now(values.size());
    weights.read(name, now);
    for (size_t i = 0; i < values.size(); ++i) {
      if (now[i] != static_cast<float>(values[i])) values[i] = std::rint(now[i]);
    }
  }
  const Shape& shape = tensor.meta.shape;
  if (tensor.meta.scalar == pt2::Scalar::boolean)
    return {shape, "", "BOOL", bytes_as<uint8_t>(values)};
  if (tensor.meta.scalar == pt2::Scalar::integer)
    return {shape, "", "I64", bytes_as<int64_t>(values)};
  return {shape, "", "F32", bytes_as<float>(values)};
}

/// It adds nothing unless the weights have the module's under that prefix.
void add_state_dict(const pt2::Archive& archive, const WeightFile& weights,
                    const std::string& prefix, ExportContent& content) {
  const auto& stored = archive.program().stored;
  const auto is_trained = [&](const pt2::StoredTensor& tensor) {
    const auto found = content.tensors.find(prefix + tensor.owner);
    return found != content.tensors.end() && !found->second.source.empty();
  };
  if (std::ranges::none_of(stored, [&](const auto& entry) { return is_trained(entry.second); }))
    return;
  for (const auto& [value, tensor] : stored) {
    if (!tensor.is_persistent) continue;
    if (is_trained(tensor) && tensor.meta.scalar == pt2::Scalar::real) {
      content.tensors[prefix + tensor.name] = {tensor.meta.shape, prefix + tensor.owner};
    } else if (tensor.role != pt2::StoredTensor::Role::parameter) {
      content.tensors[prefix + tensor.name] =
          exported_buffer(archive, tensor, weights, prefix + tensor.owner);
    }
  }
}

void erase_lora_keys(Tree& table) {
  if (table.is(Tree::Kind::table)) table.erase("lora");
  for (Tree& item : table.items()) erase_lora_keys(item);
}

}  // namespace

ExportContent content_of_export(const WeightFile& weights) {
  const CheckpointHeader& header = weights.header();
  ExportContent content{.job = header.job, .merges_adapters = !header.modules.empty()};
  for (const auto& [name, shape] :
       content.merges_adapters ? weights.merged_shapes() : weights.shapes()) {
    content.tensors[name] = {shape, name};
  }
  if (header.modules.empty()) return content;
  const JobSpec job = job_in(header, weights.path());
  for (const NetworkSpec& network : job.networks) {
    if (!network.module) continue;
    const pt2::Archive& archive = *network.module->archive;
    add_state_dict(archive, weights, job.networks.size() > 1 ? network.name + '.' : "", content);
    if (job.networks.size() > 1)
      add_state_dict(archive, weights, network.name + "_average.", content);
  }
  if (weights.lora_scales().empty()) return content;
  // The export's job must describe the merged weights.
  Tree file = parse_toml(header.job, weights.path());
  erase_lora_keys(*file.find("networks"));
  content.job = job_file_text(file);
  return content;
}

}  // namespace convoy
