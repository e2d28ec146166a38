// Inference on the CPU with weights that stay in their file.
#pragma once

#include <optional>

#include "convoy/graph/graph.h"
#include "convoy/graph/mapped_tensor.h"

namespace convoy {

/// Makes a graph without phases read each variable that `find` knows where it lies. One that is
/// stored in another type or order is unpacked before each use, among the activations. Of those,
/// the smallest stay as they are, to be loaded once, until they take `loaded_bytes`.
void map_weights(Graph& graph,
                 const std::function<std::optional<MappedTensor>(const Variable&)>& find,
                 int64_t loaded_bytes);

}  // namespace convoy
