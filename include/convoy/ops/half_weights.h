#pragma once

#include "convoy/graph/graph.h"

namespace convoy::ops {

/// Whether the op takes that input in 16 bits while all its other tensors stay as they are.
bool looks_up_half(const OpTraits& traits, size_t input);

/// Stores the graph's frozen matrices, filters and tables in `half_type`, with no copy in fp32. The
/// programs then read them as they lie, or widen them for an op that takes only fp32. The choice
/// goes by the variable alone, so all graphs of a job round the same weights. Call it after
/// mix_precision(). A type of 32 bits changes no variable. Those that already have 16 bits are read
/// in the same way.
void store_frozen_in_half(Graph& graph, DType half_type);

}  // namespace convoy::ops
