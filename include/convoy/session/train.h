// Starting or resuming a job's run.
#pragma once

#include "convoy/session/job_source.h"
#include "convoy/session/session.h"

namespace convoy {

struct TrainOptions {
  JobOptions job;
  bool debug_sync = false;  ///< Waits for the GPU after each op, so that a fault names its layer.
  bool pauses_on_signals = false;  ///< Calls let_signals_pause() before the first step.
};

struct TrainResult {
  ExitStatus status = ExitStatus::done;  ///< Or `paused`, after a checkpoint.
  Path folder;
  RunSummary summary;  ///< What summary.json holds, and `--json` prints.
};

/// All ranks call this together, and all but the first get only the status. If the run's folder has
/// a checkpoint of this job, training goes on from there.
TrainResult train(Session& session, const TrainOptions& asked);

/// Whether the options name a job with a [sweep], and none of its points.
bool is_whole_sweep(const JobOptions& job);

/// Trains a sweep's points one after another, and calls `use` with each one's result. It stops at a
/// point that pauses. It passes over those that have diverged, and then ends as a `failure`. The
/// result has the sweep's folder, and no summary.
TrainResult train_sweep(Session& session, const TrainOptions& asked,
                        const std::function<void(const TrainResult&)>& use);

}  // namespace convoy
