// Weights for other tools. docs/format-reference.md has the format.
#pragma once

#include "convoy/weights/weight_file.h"

namespace convoy {

/// Writes the weights and running statistics as safetensors. Matrices and filters get the
/// `precision`, which is "fp32", "fp16" or "int8". Throws InputError if one does not fit it.
void export_weights(const WeightFile& weights, const Path& output, const std::string& precision);

/// Whether export_weights() wrote this file.
bool is_export(const Path& path);

}  // namespace convoy
