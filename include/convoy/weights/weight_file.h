#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "convoy/base/mapped_file.h"
#include "convoy/exec/variables.h"
#include "convoy/graph/mapped_tensor.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

class TensorSource;

/// The key of the format's version in an export's metadata.
constexpr const char* export_version_key = "convoy_format_version";
constexpr int64_t export_format_version = 1;

/// The tensor <name>_scale has a factor for each row of the int8 tensor <name>.
constexpr const char* scale_suffix = "_scale";

/// Whether the file has HDF5's signature. Throws as fail_to_read() does.
bool starts_like_hdf5(const Path& path);

/// The weights in a checkpoint, a safetensors file, a Hugging Face folder or a module's .pt2 file,
/// one tensor at a time. The file stays open, so its run may go on and remove it. Failures throw as
/// fail_to_read() does.
class WeightFile {
 public:
  explicit WeightFile(const Path& path);
  ~WeightFile();

  const Path& path() const { return path_; }
  /// The tensors' shapes are in PyTorch's order, like their values.
  const std::map<std::string, Shape>& shapes() const;

  /// The header is empty for a file that convoy did not write.
  const CheckpointHeader& header() const { return header_; }
  /// Hashes the weights' names, shapes and values, so a checkpoint and its export in fp32 agree. It
  /// reads a safetensors file whole, since its metadata can outlast an edit by another tool.
  std::string content_hash() const;
  /// "fp32", or what it was exported in.
  const std::string& precision() const { return precision_; }
  /// The class weights that the loss was trained with, if any.
  const std::vector<float>& class_weights() const { return class_weights_; }
  /// What it standardised its targets by, as graph/target_scaling.h describes it. Else empty.
  const std::vector<float>& target_scaling() const { return target_scaling_; }

  void read(const std::string& name, std::span<float> values) const;

  /// LoRA's alpha / rank for each nn.Linear with adapters, by its name, such as "blocks.0.up".
  const std::map<std::string, float>& lora_scales() const { return lora_scales_; }
  /// The tensors without those adapters, and their values with the adapters merged: W + scale B A.
  std::map<std::string, Shape> merged_shapes() const;
  void read_merged(const std::string& name, std::span<float> values) const;

  /// The file or folder from which a checkpoint takes its frozen weights, if any. Nothing may
  /// overwrite it.
  const Path& base() const { return base_; }

  /// Maps a tensor for as long as this object lives, unless the file lacks it or it cannot be used
  /// where it lies.
  std::optional<MappedTensor> map(const std::string& name) const;

 private:
  void open_checkpoint();
  void open_safetensors();
  void read_export_metadata(const Tree& metadata);
  void check_adapters() const;

  Path path_;
  Path base_;
  std::unique_ptr<const TensorSource> tensors_;
  bool is_checkpoint_ = false;
  CheckpointHeader header_;
  std::string precision_ = "fp32";
  std::vector<float> class_weights_;
  std::vector<float> target_scaling_;
  std::map<std::string, float> lora_scales_;
};

// Weights for other tools. docs/format-reference.md has the format.

/// A tensor of an export. It has the values of the weight `source`, or else the given bytes.
struct ExportedTensor {
  Shape shape;
  std::string source;
  std::string dtype;  ///< Of the bytes, as safetensors names it.
  std::string bytes;
};

struct ExportContent {
  std::string job;
  bool merges_adapters = false;
  std::map<std::string, ExportedTensor> tensors;
};

/// Writes the weights and running statistics as safetensors. Matrices and filters get the
/// `precision`, which is "fp32", "fp16" or "int8". Throws InputError if one does not fit it.
void export_weights(const WeightFile& weights, const ExportContent& content, const Path& output,
                    const std::string& precision);

/// Whether export_weights() wrote this file.
bool is_export(const Path& path);

// Giving a graph the weights in a file.

/// Throws InputError unless the file has each of the graph's weights, in its shape. Another tool's
/// file may lack the adapters, which then keep their starting values.
void require_all_weights(const WeightFile& file, const Graph& graph);

/// For weights that stand for just the graph's network: throws InputError if the file has weights
/// or biases that no layer takes.
void require_no_other_layers(const WeightFile& file, const Graph& graph);

/// For train.init: the file's tensors that no layer takes, and that cannot be an old head. They
/// belong to a layer that is kept, or to a stage such as "layer1" that other kept layers follow.
std::vector<std::string> tensors_left_inside(const WeightFile& file, const Graph& graph);

/// For train.init: sets the weights from a safetensors file or a checkpoint. Those that skip it get
/// their own starting values, and so do adapters that the file lacks.
void import_weights(const Path& path, VariableStore& variables);

/// Whether the file has adapters for the weight `name` and the graph has none. They are then merged
/// into it, since the network would otherwise lose what they have learned.
bool is_merged_on_import(const WeightFile& file, const Graph& graph, const std::string& name);
void read_for_import(const WeightFile& file, const Graph& graph, const std::string& name,
                     std::span<float> values);

/// Throws the InputError that importing would, which names tensors that are missing, unexpected
/// or of another shape.
void check_import(const WeightFile& file, const Graph& graph);

}  // namespace convoy
