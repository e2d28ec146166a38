// All the memory that a rank holds while it trains, evaluates and saves: the plan's arena, and what
// lies beside it.
#pragma once

#include "convoy/runtime/data_budget.h"

namespace convoy {

struct MemoryPart {
  std::string name;
  int64_t bytes = 0;
};

using MemoryParts = std::vector<MemoryPart>;

int64_t total_of(const MemoryParts& parts);

struct Footprint {
  MemoryParts host;
  MemoryParts gpu;             ///< None on the CPU.
  DataBudget data;             ///< The part of `host` that data_memory limits.
  int64_t unbacked_bytes = 0;  ///< Mapped but not resident, like stacks. `ulimit -d` counts it.
  int64_t lanes = 1;
};

struct FootprintOptions {
  int ranks = 1;
  int threads = 1;
  std::optional<CpuOverhead> cpu;  ///< Of both programs. Absent on a GPU.
  bool stages_exchange = false;    ///< Gradients pass between GPUs through host memory.
};

/// The largest rank's. It allocates nothing of that size, and starts no device.
Footprint footprint_of(const Graph& graph, const TrainingData& data,
                       const FootprintOptions& options);

int64_t checkpoint_bytes(const Graph& graph);

}  // namespace convoy
