// Training and evaluation: which of them a plain export shows, and the second from the first.
#pragma once

#include "flat_graph.h"

namespace convoy::aten {

/// Takes stochastic depth out of a training graph. Rows see to the flags of norms and dropout,
/// through Call::trains(). Throws InputError, with the fix, for whatever else the module may do
/// only in training: other noise, unless `draws_in_evaluation`, and writes to buffers.
void derive_evaluation(FlatGraph& graph, const pt2::Program& program, bool draws_in_evaluation);

/// Says what shows that a plain export was made in evaluation mode. Empty if nothing does, or if
/// other modules show that it was made in training mode.
std::string sign_of_evaluation_mode(const FlatGraph& graph, const pt2::Program& program);

}  // namespace convoy::aten
