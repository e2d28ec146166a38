// One `convoy submit`: its jobs, and what each of them did.
//
// The jobs run one after another, each an array if there are several points. A run without a sweep
// is one point with an empty name. A point is open until it is closed as done, failed or cancelled.
// Element i of a job trains the ith point that was open when that job began.
//
// Processes on several hosts write to the submission's folder, so each fact is a file of its own:
//   submission.json                  the settings
//   jobs/<number>.json               a job was queued; then come .begun, and perhaps .trained
//   runs/<point>/attempt-<n>.json    which task trained the point, from where, and how that ended
//   runs/<point>/closed.json         why the point needs no more jobs
#pragma once

#include "convoy/cluster/scheduler.h"
#include "convoy/cluster/site.h"
#include "convoy/run_dir/records.h"

namespace convoy {

struct SubmissionSettings {
  std::string scheduler;
  std::vector<std::string> submit_command;
  std::vector<std::string> dependency;
  bool submits_inside = false;
  std::vector<std::string> points;
  int64_t largest_array = 1;
  int64_t max_running = 0;
  int64_t max_jobs = 1;  ///< For each point.
  int64_t node_memory = 0;
  int64_t walltime = 0;
  int64_t format_version = 1;
  CONVOY_FIELDS(format_version, scheduler, submit_command, dependency, submits_inside, points,
                largest_array, max_running, max_jobs, node_memory, walltime)
};

struct QueuedJob {
  std::string id;
  int64_t size = 1;
  CONVOY_FIELDS(id, size)
};

struct AttemptRecord {
  Task task;
  int64_t number = 0;      ///< Its place among the point's attempts, from 1.
  int64_t first_step = 0;  ///< The step of the newest checkpoint when it began.
  /// The launcher's exit status. There is none while it runs, or if the script was killed.
  std::optional<int> status;
  CONVOY_FIELDS(task.job, task.index, number, first_step, status)
};

struct Closure {
  RunState state = RunState::done;  ///< It is `paused` if the point has had max_jobs jobs.
  std::string reason;
  std::string job;  ///< The number of the last job that had begun.
  CONVOY_FIELDS(state, reason, job)
};

class Submission {
 public:
  Submission(Path folder, SubmissionSettings settings)
      : folder_(std::move(folder)), settings_(std::move(settings)) {}

  /// Throws InputError.
  static Submission open(const Path& folder);

  /// `root` is the folder of a run or a sweep.
  static std::optional<Submission> latest(const Path& root);
  static std::vector<Submission> all(const Path& root);  ///< Oldest first.
  static Path next_folder(const Path& root);

  /// Makes the folder. Throws Error if another submit was quicker.
  void create() const;

  const Path& folder() const { return folder_; }
  const SubmissionSettings& settings() const { return settings_; }
  Path root() const { return folder_.parent_path().parent_path(); }
  Path run_folder(const std::string& point) const;
  Path script() const { return folder_ / "job.sh"; }

  /// `after` is the id of the job to wait for, or empty.
  std::vector<std::string> submit_command(int64_t size, const std::string& after) const;

  /// Submits a job, records it, and returns its id. Throws Error.
  std::string queue(int64_t size, const std::string& after) const;

  std::vector<QueuedJob> jobs() const;
  std::vector<QueuedJob> jobs_not_begun() const;

  /// The jobs from the last one that took a point. Earlier ones have ended.
  std::vector<QueuedJob> recent_jobs() const;

  bool has_begun(const std::string& job) const;

  /// Returns true to just one of a job's tasks.
  bool note_begun(const std::string& job) const;

  /// Oldest first.
  std::vector<AttemptRecord> attempts(const std::string& point) const;
  void record(const std::string& point, const AttemptRecord& attempt) const;

  std::optional<Closure> closure(const std::string& point) const;

  /// `during` is the job that closes it; empty for the last one that has begun.
  void close(const std::string& point, RunState state, const std::string& reason,
             const std::string& during = "") const;

  /// Also lists the points that were closed while the job `during` ran.
  std::vector<std::string> open_points(const std::string& during = "") const;

  /// Why a job could not queue its successor. Empty if none failed to.
  std::string submit_failure() const;
  void note_submit_failure(const std::string& message) const;

 private:
  Path job_file(const std::string& job, const char* suffix) const;
  Path point_folder(const std::string& point) const;

  Path folder_;
  SubmissionSettings settings_;
};

// When a submission goes on to another job, and when it stops.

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
