// Timing a job's steps, or only its reading of data. No run is written.
#pragma once

#include "convoy/fit/conv_review.h"
#include "convoy/session/job_source.h"
#include "convoy/session/session.h"
#include "convoy/train/bench.h"

namespace convoy {

struct BenchOptions {
  JobOptions job;
  bool debug_sync = false;
  bool loader = false;  ///< Times the loader alone, for an epoch if `timing.steps` is 0.
  TimingOptions timing;
};

struct BenchResult {
  std::optional<LoaderTimes> loader;  ///< If this was asked for, only `facts` is filled in besides.
  StepTimes times;
  Tree facts = Tree::table();  ///< The device, the versions and the plan, as in a run's summary.
  ConvReview convolutions;
  int64_t arena_bytes = 0;
  std::optional<int64_t> used_gpu_bytes;  ///< What all processes hold of the first rank's GPU.
  std::optional<double> update_bytes;     ///< With a profile: what the optimizer reads and writes.
  std::optional<double> peak_flops;       ///< With a profile on the CPU: the threads' best rate.
  CONVOY_FIELDS(arena_bytes, used_gpu_bytes, update_bytes, peak_flops)
};

/// All ranks call this together, and the first gets the result. Later plans use the steps' time.
BenchResult bench(Session& session, const BenchOptions& options);

Tree to_tree(const BenchResult& result);

}  // namespace convoy
