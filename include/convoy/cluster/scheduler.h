// Talking to Slurm, PBS Pro and Torque through their commands. `scheduler` is a profile's name for
// one of them.
#pragma once

#include "convoy/base/record.h"
#include "convoy/base/subprocess.h"

namespace convoy {

/// One process that a scheduler starts: a plain job, or an element of an array.
struct Task {
  std::string scheduler;
  std::string job;  ///< As submitting it printed it: "12", "12.head", "12[].head".
  int index = 0;    ///< In its array, from 1; 0 for a plain job.

  /// "12" or "12_3": for people, and for file names.
  std::string name() const;

  /// As the scheduler's commands take it.
  std::string id() const;
};

/// The "12" in any form of a job's id. It is the same on all hosts, which the server's name need
/// not be.
std::string job_number(const std::string& job);

/// The task that this process is part of, if any.
std::optional<Task> current_task();

struct Allocation {
  double start = 0;  ///< In Unix time; 0 where it is unknown.
  double end = 0;    ///< In Unix time; 0 where it is unknown, or there is no limit.
};

/// Asks the scheduler when the current task began and ends, and falls back on what a generated
/// script exports. Returns nothing if neither says.
std::optional<Allocation> find_allocation(const Task& task);

CONVOY_ENUM(JobPhase, waiting, running, ended, unknown)

struct JobState {
  JobPhase phase = JobPhase::unknown;
  std::string text;  ///< The scheduler's word and its reason; for `unknown`, what went wrong.

  bool is_live() const { return phase == JobPhase::waiting || phase == JobPhase::running; }

  /// Whether it is running, and not merely being cleaned up.
  bool is_working() const;

  /// Whether it waits for something that no node or queue has.
  bool is_stuck() const;
};

/// An array runs if any of its elements does.
JobState query_job(const Task& task);

/// A job that has already ended counts as cancelled. Returns what went wrong, or nothing.
std::string cancel_job(const Task& task);

/// `command` ends with the script. Returns the job's id, or throws Error in the scheduler's words.
std::string submit_job(const std::vector<std::string>& command);

/// The option that makes an array of elements 1 to `size`. `max_running` may be 0.
std::vector<std::string> array_option(const std::string& scheduler, int64_t size,
                                      int64_t max_running);

/// The scheduler that this machine's commands belong to; empty if none answers.
std::string scheduler_at_hand();

}  // namespace convoy
