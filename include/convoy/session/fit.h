// Whether a job fits its memory, and what would.
#pragma once

#include "convoy/session/saving_steps.h"

namespace convoy {

struct Fit {
  Savings savings;
  Footprint footprint;            ///< With those.
  std::vector<SavingStep> steps;  ///< What they come to.
  Work work;
  std::vector<std::string> shortages;  ///< Which memory is short, and by how much.
  std::vector<std::string>
      advice;  ///< If any is: the largest layers, and each change that would be enough.

  bool fits() const { return shortages.empty(); }

  /// Throws an Error with exit status 3 unless it fits.
  void require() const;
};

/// The job's own [resources] tighten `limits`. `rates` only price the steps, and the
/// architecture, where it is not 0, only picks the precision to advise.
Fit check_fit(const Workload& workload, const RankLayout& arrangement, MemoryLimits limits,
              const Rates& rates = {}, int gpu_architecture = 0);

/// Bytes by name.
Tree parts_tree(const MemoryParts& parts);

/// Empty unless the job has a batch norm, and too few samples for it in a micro-batch.
std::string small_micro_batch_warning(const JobSpec& job);

/// For more ranks than slots.
std::string idle_ranks_message(const Graph& graph, int ranks);

}  // namespace convoy
