// Writing a run's weights as safetensors or as a Hugging Face folder, or its model as ONNX.
#pragma once

#include "convoy/base/record.h"

namespace convoy {

struct ExportOptions {
  Path source;             ///< A run, a sweep, a checkpoint or an export in fp32.
  std::string checkpoint;  ///< In a run: "best", "last" or a step. See choose_checkpoint().
  Path output;
  /// "safetensors", "huggingface" or "onnx". By default it is "onnx" if the output ends in .onnx,
  /// and else "safetensors".
  std::string format;
  std::string precision =
      "fp32";  ///< Or "fp16", or "int8" for safetensors, or "bf16" for a folder.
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
  int64_t folds = 0;         ///< Above 0 for the mean over folds, which has no one step or hash.
  CONVOY_FIELDS(file, model, step, tensors, precision, bytes, weights_hash)
};

ExportResult export_model(const ExportOptions& options);

}  // namespace convoy
