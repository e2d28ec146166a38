// The weights in folders that Hugging Face's from_pretrained() loads.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

namespace convoy {

constexpr const char* huggingface_config_file = "config.json";
constexpr const char* whole_weights_file = "model.safetensors";
constexpr const char* generation_config_file = "generation_config.json";
constexpr const char* image_processor_file = "preprocessor_config.json";

bool is_huggingface_folder(const Path& path);

/// Throws InputError for a folder with the PEFT library's adapters and no model.
void refuse_peft_adapters(const Path& path);

/// Whether convoy knows the tensors of config.json's `model_type`.
bool has_tensor_links(const std::string& model_type);

/// One of the folder's JSON files, which must hold a table. Throws InputError.
Tree read_huggingface_json(const Path& folder, const std::string& file = huggingface_config_file);

/// Tensors with the names that `convoy new pretrained` gives the layers.
struct TransformerTensors {
  std::map<std::string, Shape> shapes;
  std::function<void(const std::string& name, std::span<float> values)> read;
};

/// Writes `folder`/model.safetensors as `model_type` names and stores its tensors, and returns
/// their number. `type` is fp32, bf16 or fp16. Throws InputError if a value does not fit it.
int64_t write_huggingface_weights(const Path& folder, const std::string& model_type,
                                  const TransformerTensors& tensors, DType type);

}  // namespace convoy
