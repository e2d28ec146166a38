// Whether a job fits its memory, what its savings gain and cost, and what else would make it fit.
#pragma once

#include "convoy/base/record.h"
#include "convoy/fit/caching.h"
#include "convoy/fit/fit_search.h"

namespace convoy {

/// One saving, as plans and logs report it.
struct SavingStep {
  std::string kind;
  std::string text;
  int64_t saved_bytes = 0;
  double seconds_per_step = 0;  ///< The modelled time that it adds to a training step.
  double share = 0;             ///< That time as a share of a step without savings.
  CONVOY_FIELDS(kind, text, saved_bytes, seconds_per_step)

  bool is_always_taken() const { return kind == "reuse" || kind == "sharding"; }
  /// "saves 1.2 GiB, for 14% more time".
  std::string effect() const;
};

struct Fit : FitResult {
  std::vector<SavingStep> steps;
  Work work;
  std::vector<std::string> shortages;  ///< Which memory is short, and by how much.
  std::vector<std::string> advice;     ///< What advise() says if any memory is short.
  Caching caching;                     ///< The footprint includes its larger cache.
  int64_t spare_node_bytes = 0;        ///< What a node could spare before that.

  bool fits() const { return shortages.empty(); }

  /// Throws an Error with exit status 3 unless the job fits.
  void require() const;
};

/// The job's own [resources] tighten `limits`. The `rates` only price the savings, and the
/// architecture, unless it is 0, only picks the precision to advise.
Fit check_fit(const TrainingJob& training, const RankLayout& layout, MemoryLimits limits,
              const Rates& rates = {}, int gpu_architecture = 0);

/// Measures each saving on top of those before it. The first ones cost no time.
std::vector<SavingStep> steps_of(const FitProblem& problem, const Savings& savings,
                                 const Rates& rates);

/// For a job whose `min_memory` does not fit, this names the largest layers and each single change
/// that would be enough. It offers a change only after it has planned the job with it.
std::vector<std::string> advise(const FitProblem& given, const Footprint& min_memory,
                                int gpu_architecture);

/// A table of each part's bytes by its name.
Tree parts_tree(const MemoryParts& parts);

/// Empty unless the job has a batch norm, and too few samples for it in a micro-batch.
std::string small_micro_batch_warning(const JobSpec& job);

/// Empty unless the job crops large cases with masks or fields, which reads and holds them whole.
std::string cropped_cases_warning(const TrainingJob& training);

/// What to say when there are more ranks than a batch has micro-batches.
std::string idle_ranks_message(const Graph& graph, int ranks);

}  // namespace convoy
