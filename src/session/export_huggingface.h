#pragma once

#include "convoy/session/export.h"

namespace convoy {

/// Writes a folder that from_pretrained() loads: the weights with LoRA merged, config.json, and the
/// tokenizer or the images' preprocessing.
ExportResult export_huggingface(const ExportOptions& options);

}  // namespace convoy
