// Inference on the CPU with weights that stay in their file.
#pragma once

#include <optional>

#include "convoy/graph/graph.h"
#include "convoy/graph/mapped_tensor.h"

namespace convoy {

/// Leaves each variable that `find` knows in its file, with the type and order that it has there.
/// If programs need another type or order, they unpack it before each use, among the activations.
/// The smallest of such variables stay in the arena instead, until they take `loaded_bytes`.
/// The graph must have no phases.
void map_weights(Graph& graph,
                 const std::function<std::optional<MappedTensor>(const Variable&)>& find,
                 int64_t loaded_bytes);

}  // namespace convoy
