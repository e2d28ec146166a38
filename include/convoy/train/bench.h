// Timing steps, with nothing written.
#pragma once

#include "convoy/train/trainer.h"

namespace convoy {

struct BenchOptions {
  int64_t warmup_steps = 0;  ///< After the first step.
  int64_t steps = 1;
  double seconds = 0;  ///< Unless it is 0, timing also ends after this long.
  bool profile = false;
};

/// All ranks call this together. Returns `samples_per_second` and `step_seconds` of the median
/// whole step, `mean_step_seconds`, `first_step_seconds` since the process started, the largest
/// `data_wait_share` of any rank, and if asked for a `profile` of one micro-batch.
Tree bench(const Rank& rank, const TrainingData& data, const BenchOptions& options);

/// Likewise for the loader alone, whose time includes filling the first windows. Returns the
/// slowest rank's `seconds`, `samples_per_second` over those, and each rank's `bytes_read`.
Tree bench_loader(const Rank& rank, const TrainingData& data, const BenchOptions& options);

class Executor;

/// Runs one micro-batch `rounds` times on this rank alone, and changes no variable. Each layer's
/// times are medians, summed over the phases as often as they run in a step. The engine must be
/// idle.
std::vector<LayerTime> time_layers(const Rank& rank, Executor& executor, const MicroBatch& batch,
                                   int rounds);

}  // namespace convoy
