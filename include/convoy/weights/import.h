// Giving a graph the weights in a file.
#pragma once

#include "convoy/exec/variables.h"
#include "convoy/weights/weight_file.h"

namespace convoy {

/// Throws InputError unless the file has each of the graph's weights, in its shape.
void require_all_weights(const WeightFile& file, const Graph& graph);

/// For weights that stand for just the graph's network: throws InputError if the file has weights
/// or biases that no layer takes.
void require_no_other_layers(const WeightFile& file, const Graph& graph);

/// For train.init: the file's tensors that no layer takes, and that cannot be an old head. They
/// belong to a layer that is kept, or to a stage such as "layer1" that other kept layers follow.
std::vector<std::string> tensors_left_inside(const WeightFile& file, const Graph& graph);

/// For train.init: sets the weights from a safetensors file or a checkpoint. Those that skip it get
/// their own starting values.
void import_weights(const Path& path, VariableStore& variables);

/// Throws the InputError that importing would, which names tensors that are missing, unexpected
/// or of another shape.
void check_import(const WeightFile& file, const Graph& graph);

}  // namespace convoy
