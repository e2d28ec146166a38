#include "convoy/fit/savings.h"

#include <algorithm>

namespace convoy {

Placement Savings::placement(int rank, int ranks, int streams) const {
  return {rank,        ranks,         most_lanes > 0 ? std::min(most_lanes, streams) : streams,
          state_bytes, !skips_graphs, most_sum_buffers};
}

Fitter::Placed& Fitter::placed(const Savings& savings) {
  const auto [entry, is_new] =
      placed_.try_emplace({savings.host_variables, savings.rounds_each_use});
  Graph& graph = entry->second.graph;
  if (is_new) graph = graph_;
  if (is_new && device_.runs_ahead) {
    std::vector<VariableId> chosen = find_movable(graph);
    chosen.resize(std::min(savings.host_variables, std::ssize(chosen)));
    place_on_host(graph, chosen);
    if (!savings.rounds_each_use) keep_rounded_weights(graph);
  }
  return entry->second;
}

const FittedGraph& Fitter::fit(const Savings& savings) {
  Placed& base = placed(savings);
  std::vector<size_t> ways(graph_.phases.size());
  for (size_t i = 0; savings.activation_bytes > 0 && i < ways.size(); ++i) {
    if (i == base.recomputers.size())
      base.recomputers.emplace_back(base.graph.phases[i].program, device_);
    ways[i] = base.recomputers[i].choose(savings.activation_bytes);
  }
  if (const auto known = base.by_ways.find(ways); known != base.by_ways.end()) return known->second;
  Graph graph = base.graph;
  for (size_t i = 0; i < ways.size(); ++i) {
    if (ways[i] > 0) graph.phases[i].program = base.recomputers[i].rewritten(ways[i]);
  }
  return base.by_ways.try_emplace(ways, std::move(graph), device_).first->second;
}

}  // namespace convoy
