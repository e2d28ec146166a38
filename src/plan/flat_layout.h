#pragma once

#include "convoy/plan/plan.h"

namespace convoy {

FlatLayout lay_out(const Graph& graph);

/// The chunks from the first to the last of the variables that the phase contributes to, or of just
/// the parameters among them.
Range chunks_of(const Phase& phase, const Graph& graph, const FlatLayout& flat, bool parameters);

}  // namespace convoy
