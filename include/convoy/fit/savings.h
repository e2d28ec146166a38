// The steps that make a job fit. None of them changes the bits.
#pragma once

#include <deque>

#include "convoy/plan/plan.h"
#include "convoy/plan/rewrites.h"
#include "convoy/plan/work.h"

namespace convoy {

/// Plain bytes, so that one rank can choose for all. Zeros take no step.
struct Savings {
  int64_t data_memory = 0;       ///< In place of its default, for a smaller cache.
  int most_lanes = 0;            ///< On the CPU, the other threads share their work.
  bool rounds_each_use = false;  ///< A GPU keeps no copy of the weights in 16 bits.
  bool skips_graphs = false;     ///< It records no CUDA graphs.
  int64_t state_bytes = 0;       ///< So much of a rank's optimizer state stays in RAM.
  int64_t host_variables = 0;    ///< So many of find_movable() stay there too.
  int most_sum_buffers = 0;  ///< A GPU keeps so many copies of the gradients, and spills the rest.
  int64_t activation_bytes = 0;  ///< Recomputation brings a lane as near to this as it can.

  /// `streams` is the CPU's threads, or gpu_lanes().
  Placement placement(int rank, int ranks, int streams) const;
};

/// A graph as it runs, with what is costly to work out about it.
struct FittedGraph {
  FittedGraph(Graph fitted, const DeviceModel& device)
      : graph(std::move(fitted)), programs(plan_programs(graph, device)), work(work_of(graph)) {}

  Graph graph;
  Plan programs;
  Work work;
};

/// Applies savings to a graph, which must outlive it, and remembers the results. On the CPU all
/// memory is the host's, so no variable moves, and weights are rounded for each use.
class Fitter {
 public:
  Fitter(const Graph& graph, const DeviceModel& device) : graph_(graph), device_(device) {}

  const FittedGraph& fit(const Savings& savings);

 private:
  /// With so many variables on the host, and with or without rounded weights.
  struct Placed {
    Graph graph;
    std::deque<Recomputer> recomputers;  ///< Per phase, once they are needed.
    std::map<std::vector<size_t>, FittedGraph> by_ways;
  };

  Placed& placed(const Savings& savings);

  const Graph& graph_;
  const DeviceModel& device_;
  std::map<std::pair<int64_t, bool>, Placed> placed_;
};

}  // namespace convoy
