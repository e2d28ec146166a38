#include "convoy/runtime/savings.h"

#include <algorithm>

#include "convoy/plan/rewrites.h"

namespace convoy {

Placement Savings::placement(int rank, int ranks, int streams) const {
  return {rank, ranks, most_lanes > 0 ? std::min(most_lanes, streams) : streams, state_bytes};
}

Graph with_savings(Graph graph, const DeviceModel& device, const Savings& savings) {
  if (device.runs_ahead) {
    std::vector<VariableId> chosen = find_movable(graph);
    chosen.resize(std::min(savings.host_variables, std::ssize(chosen)));
    place_on_host(graph, chosen);
  }
  if (savings.activation_bytes == 0) return graph;
  for (Phase& phase : graph.phases) recompute(phase.program, device, savings.activation_bytes);
  return graph;
}

}  // namespace convoy
