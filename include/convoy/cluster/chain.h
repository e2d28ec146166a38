// When a submission goes on to another job, and when it stops.
#pragma once

#include "convoy/cluster/site.h"
#include "convoy/cluster/submission.h"

namespace convoy {

struct ChainShape {
  int64_t array = 1;  ///< The most elements in a job.
  int64_t jobs = 1;   ///< How many to queue at once.
  bool submits_inside = false;
};

/// Shapes the chain for `points` runs that are each expected to need `jobs_each` jobs. The tasks in
/// the queue stay within `max_queued`, unless that is 0.
ChainShape shape_chain(const Site& site, int64_t points, int64_t jobs_each, int64_t max_queued);

/// A task calls this as it starts. It queues the successor where jobs do that, and returns the run
/// folder to train, or nothing for a spare task.
std::optional<Path> begin_task(const Submission& submission, const Task& task);

/// A task calls this as it ends, with the launcher's exit status.
void end_task(const Submission& submission, const Task& task, int status);

/// Cancels the waiting tasks for which no point is left.
void cancel_spare_tasks(const Submission& submission);

/// Sets the state in the summary of a run that `task` no longer trains.
void settle_run(const Path& run, const std::string& task, RunState state,
                const std::string& error = "");

}  // namespace convoy
