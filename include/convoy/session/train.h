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

}  // namespace convoy
