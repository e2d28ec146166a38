// The kinds of file that a WeightFile reads its tensors from.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/graph/mapped_tensor.h"

namespace convoy {

class SafetensorsReader;
class TensorFileReader;

using TensorShapes = std::map<std::string, Shape>;

/// Named tensors, in PyTorch's shapes and order. Failures throw as fail_to_read() does.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  virtual const TensorShapes& shapes() const = 0;

  /// Whether read() takes the tensor. Counters such as num_batches_tracked have other types.
  virtual bool holds_weights(const std::string& /*name*/) const { return true; }

  /// `values` must hold exactly the tensor.
  virtual void read(const std::string& name, std::span<float> values) const = 0;

  /// Maps a tensor for as long as this object lives, unless it cannot be used where it lies.
  virtual std::optional<MappedTensor> map(const std::string& name) const = 0;
};

using TensorSourcePtr = std::unique_ptr<const TensorSource>;

/// The weights among a checkpoint's arrays. `file` was opened from `path`.
TensorSourcePtr checkpoint_tensors(std::unique_ptr<TensorFileReader> file, const Path& path);

/// An int8 tensor and its scales count as one. `file` was opened from `path`.
TensorSourcePtr safetensors_tensors(std::unique_ptr<SafetensorsReader> file, const Path& path);

/// Whether the path names an exported PyTorch module.
inline bool names_module_file(const Path& path) {
  return path.extension() == ".pt2";
}

/// The state_dict in such a file.
TensorSourcePtr state_dict_tensors(const Path& file);

/// The tensors in a Hugging Face folder's shards. Those of an architecture that convoy implements
/// have the names and shapes of convoy's layers.
TensorSourcePtr huggingface_tensors(const Path& folder);

}  // namespace convoy
