#pragma once

#include "convoy/session/export.h"
#include "convoy/weights/weight_file.h"

namespace convoy {

/// Writes a folder that from_pretrained() loads: the weights with LoRA merged, config.json, and the
/// tokenizer or the images' preprocessing. Returns the number of tensors.
int64_t export_huggingface(const WeightFile& weights, const ExportOptions& options);

}  // namespace convoy
