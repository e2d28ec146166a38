// Whether a job fits its memory, and what would.
#pragma once

#include "convoy/runtime/footprint.h"
#include "convoy/runtime/limits.h"
#include "workload.h"

namespace convoy::cli {

/// Unlike a Layout's, these nodes need not be alike.
struct Arrangement {
  bool on_gpu = false;
  int ranks = 1;
  int ranks_on_node = 1;
  int threads = 1;
};

struct MemoryLimits {
  MemoryLimit node;
  MemoryLimit process;
  MemoryLimit gpu;
};

struct Fit {
  Footprint footprint;
  Words shortages;  ///< Which memory is short, and by how much.
  Words advice;     ///< If any is: the largest layers, and each change that would be enough.

  bool fits() const { return shortages.empty(); }

  /// Throws an Error with exit status 3 unless it fits.
  void require() const;
};

/// The job's own [resources] tighten `limits`.
Fit check_fit(const Workload& workload, const Arrangement& arrangement, MemoryLimits limits);

/// For more ranks than slots.
std::string idle_ranks_message(const Graph& graph, int ranks);

}  // namespace convoy::cli
