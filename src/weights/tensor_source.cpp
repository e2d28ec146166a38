#include "tensor_source.h"

#include "convoy/pt2/archive.h"
#include "convoy/weights/safetensors.h"
#include "convoy/weights/weight_file.h"

namespace convoy {
namespace {

class CheckpointTensors : public TensorSource {
 public:
  CheckpointTensors(std::unique_ptr<TensorFileReader> file, const Path& path)
      : file_(std::move(file)), bytes_(path), shapes_(weight_shapes_in(*file_)) {}

  const TensorShapes& shapes() const override { return shapes_; }

  void read(const std::string& name, std::span<float> values) const override {
    file_->read(array_of(name), values);
  }

  std::optional<MappedTensor> map(const std::string& name) const override {
    const std::optional<int64_t> offset = file_->plain_offset(array_of(name));
    if (!offset || *offset % size_of(DType::f32) != 0) return std::nullopt;
    return MappedTensor{bytes_.map({*offset, *offset + byte_count(shapes_.at(name), DType::f32)})};
  }

 private:
  static std::string array_of(const std::string& name) {
    return fmt::format("{}{}", weights_prefix, name);
  }

  std::unique_ptr<TensorFileReader> file_;
  MappedFile bytes_;
  TensorShapes shapes_;
};

class SafetensorsTensors : public TensorSource {
 public:
  SafetensorsTensors(std::unique_ptr<SafetensorsReader> file, const Path& path)
      : file_(std::move(file)) {
    const auto& entries = file_->entries();
    for (const auto& [name, entry] : entries) shapes_[name] = entry.shape;
    for (const auto& [name, entry] : entries) {
      if (entry.dtype != "I8") continue;
      const auto scales = entries.find(name + scale_suffix);
      if (element_count(entry.shape) == 0 || entry.shape.empty() || scales == entries.end() ||
          scales->second.dtype != "F32" || scales->second.shape != Shape{entry.shape[0]}) {
        throw InputError(
            "{}: the int8 tensor '{}' has no '{}{}' with a float for each row; save it as float32",
            path, name, name, scale_suffix);
      }
      shapes_.erase(scales->first);
    }
  }

  const TensorShapes& shapes() const override { return shapes_; }
  bool holds_weights(const std::string& name) const override { return file_->holds_weights(name); }

  void read(const std::string& name, std::span<float> values) const override {
    file_->read(name, values);
    if (file_->entries().at(name).dtype != "I8") return;
    std::vector<float> scales(shapes_.at(name)[0]);
    file_->read(name + scale_suffix, scales);
    const size_t width = values.size() / scales.size();
    for (size_t i = 0; i < values.size(); ++i) values[i] *= scales[i / width];
  }

  std::optional<MappedTensor> map(const std::string& name) const override {
    const SafetensorsEntry& entry = file_->entries().at(name);
    static const std::map<std::string, DType> mappable{
        {"F32", DType::f32}, {"F16", DType::f16}, {"BF16", DType::bf16}, {"I8", DType::u8}};
    const auto type = mappable.find(entry.dtype);
    if (type == mappable.end() || entry.bytes.begin % size_of(type->second) != 0)
      return std::nullopt;
    MappedTensor tensor{file_->file().map(entry.bytes), type->second};
    if (tensor.type != DType::u8) return tensor;
    const std::optional<MappedTensor> scales = map(name + scale_suffix);
    if (!scales) return std::nullopt;
    tensor.scales = scales->values;
    return tensor;
  }

 private:
  std::unique_ptr<SafetensorsReader> file_;
  TensorShapes shapes_;
};

class StateDictTensors : public TensorSource {
 public:
  explicit StateDictTensors(const Path& file) : archive_(pt2::open_archive(file)) {
    for (const auto& [value, tensor] : archive_->program().stored) {
      if (!tensor.is_persistent) continue;
      shapes_[tensor.name] = tensor.meta.shape;
      tensors_[tensor.name] = &tensor;
    }
  }

  const TensorShapes& shapes() const override { return shapes_; }
  bool holds_weights(const std::string& name) const override {
    return tensors_.at(name)->meta.scalar == pt2::Scalar::real;
  }
  void read(const std::string& name, std::span<float> values) const override {
    archive_->read(*tensors_.at(name), values);
  }
  std::optional<MappedTensor> map(const std::string& /*name*/) const override {
    return std::nullopt;
  }

 private:
  pt2::ArchivePtr archive_;
  TensorShapes shapes_;
  std::map<std::string, const pt2::StoredTensor*> tensors_;
};

}  // namespace

TensorSourcePtr state_dict_tensors(const Path& file) {
  return std::make_unique<StateDictTensors>(file);
}

TensorSourcePtr checkpoint_tensors(std::unique_ptr<TensorFileReader> file, const Path& path) {
  return std::make_unique<CheckpointTensors>(std::move(file), path);
}

TensorSourcePtr safetensors_tensors(std::unique_ptr<SafetensorsReader> file, const Path& path) {
  return std::make_unique<SafetensorsTensors>(std::move(file), path);
}

}  // namespace convoy
