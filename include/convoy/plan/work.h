// How much there is to compute, for estimates of time.
#pragma once

#include <map>

#include "convoy/graph/graph.h"

namespace convoy {

/// For one micro-batch.
struct ProgramWork {
  double flops = 0;
  double bytes = 0;  ///< Each node's inputs and outputs, once.
  double commands = 0;
  std::map<std::string, double> flops_by_layer;
};

struct Work {
  ProgramWork train;  ///< Of all phases, in an average step.
  ProgramWork eval;
  double scoring_flops = 0;  ///< What the host adds for each evaluated sample, on one thread.
  int64_t slots = 1;
  int64_t micro_batch = 1;
  double variable_bytes = 0;
  double update_bytes = 0;  ///< What the optimizer reads and writes.

  /// Equal for graphs whose steps do the same work, whatever their seeds and learning rates.
  std::string signature;
};

Work work_of(const Graph& graph);

}  // namespace convoy
