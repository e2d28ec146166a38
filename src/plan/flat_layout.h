#pragma once

#include "convoy/plan/plan.h"

namespace convoy {

/// Lays out the variables on the host, or those in the device's arena.
FlatLayout lay_out(const Graph& graph, bool on_host);

/// The chunks from the first to the last of the variables that the phase contributes to, or of just
/// the parameters among them.
Range chunks_of(const Phase& phase, const Graph& graph, const FlatLayout& flat, bool parameters);

/// Sets the plan's norm_parts and norm_rows.
void cut_norm(const Phase& phase, const Graph& graph, const FlatLayout& flat, PhasePlan& plan);

}  // namespace convoy
