// Writing a run's weights as safetensors, or as a Hugging Face folder.
#pragma once

#include "convoy/base/record.h"

namespace convoy {

struct ExportOptions {
  Path source;             ///< A run, a sweep, a checkpoint or an export in fp32.
  std::string checkpoint;  ///< In a run: "best", "last" or a step. See choose_checkpoint().
  Path output;
  std::string format = "safetensors";  ///< Or "huggingface".
  std::string precision = "fp32";      ///< Or "fp16", or for a file "int8", or for a folder "bf16".
  /// Whether it may replace a file that is not an earlier export, or files in a folder.
  bool force = false;
};

struct ExportResult {
  Path file;
  Path model;  ///< The file that the weights came from.
  int64_t step = 0;
  int64_t tensors = 0;
  std::string precision;
  int64_t bytes = 0;
  std::string weights_hash;  ///< The hash of the weights before any rounding.
  CONVOY_FIELDS(file, model, step, tensors, precision, bytes, weights_hash)
};

ExportResult export_model(const ExportOptions& options);

}  // namespace convoy
