// The steps that make a job fit. None of them changes the bits.
#pragma once

#include "convoy/plan/plan.h"

namespace convoy {

/// Plain bytes, so that one rank can choose for all. Zeros take no step.
struct Savings {
  int64_t data_memory = 0;     ///< In place of its default, for a smaller cache.
  int most_lanes = 0;          ///< On the CPU. The other threads share their work.
  int64_t state_bytes = 0;     ///< So much of a rank's optimizer state stays in RAM.
  int64_t host_variables = 0;  ///< So many of find_movable() stay there too.
  int64_t activation_bytes =
      0;  ///< Recomputation brings a lane down to this, or as near as it can.

  /// `streams` is the engine's count.
  Placement placement(int rank, int ranks, int streams) const;
};

/// The graph as it runs. On the CPU all memory is the host's, so no variable moves.
Graph with_savings(Graph graph, const DeviceModel& device, const Savings& savings);

}  // namespace convoy
