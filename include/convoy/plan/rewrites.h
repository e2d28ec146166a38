// Rewrites that trade time for a device's memory. They never change a result's bits.
#pragma once

#include "convoy/graph/graph.h"

namespace convoy {

/// Weights that may lie on the host, and that the job has not given a home: the largest first.
std::vector<VariableId> find_movable(const Graph& graph);

/// Moves to the host those variables and the ones whose home it is. The device then fetches a
/// variable, or a tile of it, for each use, and sends each gradient back. Lookups run on the host.
void place_on_host(Graph& graph, const std::vector<VariableId>& chosen);

/// Makes the backward pass compute activations again, in the cheapest way found that lets the
/// program's area fit in `bytes`. If none does, it takes the way that needs the least.
void recompute(Program& program, const DeviceModel& device, int64_t bytes);

}  // namespace convoy
