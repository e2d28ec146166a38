#include "base_record.h"

#include <set>

#include "convoy/base/input_limits.h"
#include "convoy/weights/frozen_base.h"
#include "convoy/weights/huggingface.h"
#include "convoy/weights/safetensors.h"
#include "digests.h"

namespace convoy {
namespace {

std::string advice_on_base(const Path& checkpoint) {
  return fmt::format("restore it, or link to where the original is: ln -sfnT /PATH/TO/IT {}",
                     folder_of_checkpoint(checkpoint) / base_link_name);
}

class TensorsWithBase : public TensorSource {
 public:
  TensorsWithBase(TensorSourcePtr own, const CheckpointHeader& header, const Path& path)
      : own_(std::move(own)),
        checkpoint_(path),
        place_(find_base(header, path)),
        base_(open_base()),
        shapes_(own_->shapes()) {
    for (const NamedTensor& tensor : base_record_of(header, path).tensors) {
      const auto found = base_->shapes().find(tensor.name);
      if (found == base_->shapes().end()) refuse(fmt::format("{} is missing", tensor.name));
      if (found->second != tensor.shape) {
        refuse(fmt::format("{} was {} and is now {}", tensor.name, format_shape(tensor.shape),
                           format_shape(found->second)));
      }
      shapes_[tensor.name] = tensor.shape;
      hashes_[tensor.name] = tensor.hash;
    }
  }

  const TensorShapes& shapes() const override { return shapes_; }

  void read(const std::string& name, std::span<float> values) const override {
    if (!hashes_.contains(name)) return own_->read(name, values);
    base_->read(name, values);
    if (Digests::of(shapes_.at(name), values) == hashes_.at(name)) return;
    refuse(fmt::format("{} has other values", name));
  }

  std::optional<MappedTensor> map(const std::string& name) const override {
    if (!hashes_.contains(name)) return own_->map(name);
    const std::optional<MappedTensor> tensor = base_->map(name);
    if (!tensor || sound_.contains(name)) return tensor;
    std::vector<float> checked(element_count(shapes_.at(name)));
    read(name, checked);
    sound_.insert(name);
    return tensor;
  }

 private:
  TensorSourcePtr open_base() const {
    try {
      if (is_huggingface_folder(place_)) return huggingface_tensors(place_);
      return safetensors_tensors(std::make_unique<SafetensorsReader>(place_), place_);
    } catch (const InputError& error) {
      refuse(fmt::format("it cannot be read ({})", error.what()));
    }
  }

  [[noreturn]] void refuse(const std::string& difference) const {
    const std::string advice = is_base_copy(place_)
                                   ? "restore it from a backup, or replace it with the "
                                     "safetensors file that train.init named"
                                   : advice_on_base(checkpoint_);
    throw InputError("{} takes its frozen weights from {}, which has changed: {}; {}", checkpoint_,
                     place_, difference, advice);
  }

  TensorSourcePtr own_;
  Path checkpoint_;
  Path place_;
  TensorSourcePtr base_;
  TensorShapes shapes_;
  std::map<std::string, std::string> hashes_;
  mutable std::set<std::string> sound_;  // those that map() has checked
};

constexpr const char* copy_prefix = "frozen-";
constexpr const char* copy_suffix = ".safetensors";
constexpr size_t copy_hash_digits = 16;

}  // namespace

std::string BaseRecord::copy_name() const {
  Digests digests;
  for (const NamedTensor& tensor : tensors) digests.add_known(tensor.name, tensor.hash);
  return copy_prefix + digests.combine("", "").substr(0, copy_hash_digits) + copy_suffix;
}

bool is_base_copy(const Path& file) {
  const std::string stem = file.stem().string();
  return file.extension() == copy_suffix && stem.starts_with(copy_prefix) &&
         stem.size() == std::string_view(copy_prefix).size() + copy_hash_digits;
}

TensorShapes BaseRecord::shapes() const {
  TensorShapes all;
  for (const NamedTensor& tensor : tensors) all[tensor.name] = tensor.shape;
  return all;
}

BaseRecord base_record_of(const CheckpointHeader& header, const Path& path) {
  if (header.base.empty()) return {};
  return from_tree<BaseRecord>(parse_json(header.base, path, input_limit::json_values));
}

Path folder_of_checkpoint(const Path& path) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path)).parent_path();
}

Path find_base(const CheckpointHeader& header, const Path& path) {
  const BaseRecord base = base_record_of(header, path);
  const Path folder = folder_of_checkpoint(path);
  for (const Path& place : {folder / base.copy_name(), folder / base_link_name,
                            (folder / base.relative_path).lexically_normal(), base.path}) {
    if (is_present(place)) return place;
  }
  if (is_base_copy(base.path)) {
    throw InputError(
        "{} takes its frozen weights from {}, which is missing; keep that file beside the "
        "checkpoint, or link to the safetensors file that train.init named: ln -sfnT /PATH/TO/IT "
        "{}",
        path, base.path, folder / base_link_name);
  }
  throw InputError("{} takes its frozen weights from {}, which is missing; {}", path, base.path,
                   advice_on_base(path));
}

TensorSourcePtr with_base_tensors(TensorSourcePtr own, const CheckpointHeader& header,
                                  const Path& path) {
  if (header.base.empty()) return own;
  return std::make_unique<TensorsWithBase>(std::move(own), header, path);
}

}  // namespace convoy
