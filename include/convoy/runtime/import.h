// Giving a graph the weights in a file.
#pragma once

#include "convoy/runtime/variables.h"
#include "convoy/runtime/weight_file.h"

namespace convoy {

/// For a message: that the file lacks the variable, or has it in another shape. Else empty.
std::string describe_mismatch(const WeightFile& file, const Variable& variable);

/// For train.init: sets the weights from a safetensors file or a checkpoint. Those that skip it get
/// their own starting values.
void import_weights(const Path& path, VariableStore& variables);

/// Throws the InputError that importing would, which lists each tensor that is missing, unexpected
/// or of another shape.
void check_import(const Path& path, const Graph& graph);

}  // namespace convoy
