#include "convoy/runtime/weight_file.h"

#include <fstream>

#include "convoy/base/hash.h"
#include "convoy/data/tensor_file.h"
#include "convoy/runtime/checkpoint.h"
#include "convoy/runtime/safetensors.h"

namespace convoy {
namespace {

bool starts_like_hdf5(const Path& path) {
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "\x89HDF";
}

}  // namespace

WeightFile::WeightFile(const Path& path) {
  if (starts_like_hdf5(path)) {
    checkpoint_ = std::make_unique<TensorFileReader>(path);
    const CheckpointHeader header = verify_checkpoint(path);
    job_ = header.job;
    data_ = header.data;
    hash_ = header.weights_hash;
    shapes_ = weight_shapes_in(*checkpoint_);
    return;
  }
  safetensors_ = std::make_unique<SafetensorsReader>(path);
  for (const auto& [name, entry] : safetensors_->entries()) shapes_[name] = entry.shape;
  job_ = safetensors_->metadata().text_or("job", "");
  data_ = safetensors_->metadata().text_or("data", "");
  hash_ = safetensors_->metadata().text_or("weights_hash", "");
  if (!hash_.empty()) return;
  // The vectors alone tell trained networks apart, and are small.
  Hasher hasher;
  for (const auto& [name, shape] : shapes_) {
    if (shape.size() != 1 || !name.ends_with("bias")) continue;
    std::vector<float> values(shape[0]);
    read(name, values);
    hasher.add(values.data(), byte_count(shape, DType::f32));
  }
  hasher.add(cat(std::filesystem::file_size(path)));
  hash_ = hasher.hex();
}

WeightFile::~WeightFile() = default;

void WeightFile::read(const std::string& name, std::span<float> values) const {
  if (checkpoint_) return checkpoint_->read(cat(weights_prefix, name), values);
  safetensors_->read(name, values);
}

}  // namespace convoy
