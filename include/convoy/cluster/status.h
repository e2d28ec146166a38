// Where runs stand, what they went through, and stopping them.
#pragma once

#include <variant>

#include "convoy/cluster/submission.h"
#include "convoy/job/job.h"
#include "convoy/run_dir/lock.h"
#include "convoy/run_dir/records.h"

namespace convoy {

/// A scheduler's job that has not ended, or that could not be looked up.
struct JobStatus {
  std::string id;
  JobPhase phase = JobPhase::unknown;
  std::string scheduler_state;
  CONVOY_FIELDS(id, phase, scheduler_state)

  /// The end of a sentence about the job, such as "is PENDING (Priority)".
  std::string describe() const {
    return (phase == JobPhase::unknown ? "could not be looked up: " : "is ") + scheduler_state;
  }
};

/// How the last job ended. A run that was started by hand has only `why`.
struct LastJob {
  std::optional<std::string> id, log;
  std::optional<int> exit_status;
  std::string why;
  CONVOY_FIELDS(id, exit_status, log, why)
};

/// Whether a run in that state is unfinished, and nothing will go on with it.
inline bool is_stalled(RunState state) {
  return state == RunState::paused || state == RunState::failed || state == RunState::cancelled;
}

struct RunStatus {
  Path run;
  RunState state = RunState::queued;  ///< Unlike the summary's state, it knows of killed runs.
  RunSummary summary;
  std::optional<std::string> process;  ///< The process that holds the folder's lock.
  std::optional<int64_t> requested_node_bytes, walltime_seconds;
  std::vector<JobStatus> jobs;  ///< In the status of a whole sweep, only the first few.
  std::optional<LastJob> last_job;
  std::vector<std::string> advice;
  std::optional<std::string> point;  ///< In a sweep, the point's name; `values` are its settings.
  Tree values;
  std::optional<double> score;  ///< What a sweep ranks it by.
  CONVOY_FIELDS(run, state, summary.step, summary.reached_step, summary.total_steps,
                summary.seconds_left, summary.device, summary.gpu, summary.ranks, summary.threads,
                summary.samples_per_second, summary.data_wait_share, summary.planned_host_bytes,
                summary.peak_rss_bytes, summary.starts, summary.eval, summary.test, summary.best,
                summary.best_eval, summary.eval_is_test, summary.weights_hash, process,
                requested_node_bytes, walltime_seconds, jobs, last_job, advice, point, values,
                score)
};

/// The statistics of one score over several runs.
struct Spread {
  int64_t runs = 0;
  std::optional<double> mean;
  std::optional<double> deviation;  ///< The sample standard deviation, which needs two runs.
  CONVOY_FIELDS(runs, mean, deviation)
};

/// The points of a sweep that differ only in their fold, or if the sweep has no folds, in their
/// seed. Only finished points count in its statistics.
struct SweepGroup {
  Tree values;   ///< The swept keys that its points share.
  Spread score;  ///< Of the metric that ranks the sweep.
  /// Each metric's Spread by its name, at the checkpoints that other commands use.
  Tree eval, test;
  /// Only over folds: the names of its points, and of the folds that it has not finished.
  std::optional<std::vector<std::string>> points, unfinished;
  CONVOY_FIELDS(values, score.runs, score.mean, score.deviation, eval, test, points, unfinished)

  /// "optimizer.lr=0.1", or "all" if no other key is swept.
  std::string name() const;
  bool lacks_folds() const { return unfinished && !unfinished->empty(); }
};

struct SweepStatus {
  Path run;
  RunState state = RunState::done;
  Tree counts = Tree::table();  ///< How many points are in each state.
  std::vector<JobStatus> jobs;
  std::vector<std::string> advice;
  std::string metric;
  /// Folds are scored on different data, so a sweep over them has no best point. It has a best
  /// group among those that have finished all their folds.
  Nullable<std::string> best_point;
  std::optional<int64_t> folds;  ///< How many folds the sweep varies, if several.
  Tree best_group;               ///< The `values` of that group, which is the first.
  /// The best comes first, as in `groups`. Folds follow the order of their groups.
  std::vector<RunStatus> points;
  std::vector<SweepGroup> groups;
  CONVOY_FIELDS(run, state, counts, jobs, advice, metric, best_point, folds, best_group, points,
                groups)
};

/// Adds the points to the sweep's index in `root`. Throws InputError if that is a run's folder.
void record_sweep(const Path& root, const std::vector<SweepPoint>& points);
bool is_sweep_folder(const Path& folder);

/// All points that were ever submitted there.
std::vector<SweepPoint> read_sweep(const Path& root);

/// The folder of the point that `convoy status` ranks first, which it also logs. It asks no
/// scheduler. Throws InputError if no point has a score, or if the sweep is over folds.
Path best_point(const Path& root);

constexpr const char* fold_key = "data.fold";

/// Whether the folder holds a sweep whose points differ in their fold.
bool is_sweep_over_folds(const Path& folder);

/// A sweep's ranking and groups, from its points' summaries alone. It asks no scheduler.
SweepStatus rank_sweep(const Path& root);

/// The points of the best group of a sweep over folds, in the order of their folds. The choice is
/// logged. Throws InputError if no group has finished all its folds.
std::vector<RunStatus> best_folds(const Path& root);

/// Gives each metric's Spread by its name. Each of the `scores` is one evaluation's table.
Tree spreads_of(const std::vector<Tree>& scores);

/// Reads the folder of a run or a sweep, and asks the scheduler about its jobs. It writes nothing.
/// Throws InputError for any other folder.
std::variant<RunStatus, SweepStatus> find_status(const Path& folder);

/// Who holds the lock of each run's folder. A holder that comes back silent has ended, or is
/// suspended outside a scheduler. It writes nothing, and takes a few seconds at most for them all.
std::vector<std::optional<LockHolder>> find_holders(const std::vector<Path>& runs);

/// Throws InputError if a live or suspended process holds the lock of any of the runs' folders.
void require_no_holders(const std::vector<Path>& runs);

/// Stops a run, or all of a sweep's, and the jobs that wait for it. Unless `now`, a run that is
/// training saves a checkpoint first. Returns how many runs it stopped.
int64_t cancel_runs(const Path& folder, bool now);

// What a run went through: its own records of its starts, joined with its submissions' jobs.

/// A start of the run, a scheduler's job that was meant to start it, or both.
struct Attempt {
  std::optional<StartRecord> start;
  std::optional<Task> task;
  std::optional<int64_t> first_step;  ///< A job that has not begun has none.
  std::optional<int> exit_status;
  Nullable<std::string> job;       ///< The job's name, such as "12_3".
  std::optional<Ending> recorded;  ///< What its job or the next one made of its ending.
  std::string outcome;
  CONVOY_FIELDS(job, first_step, exit_status, outcome)
};

/// One table holds the keys of the start's record, and the attempt's own.
inline Tree to_tree(const Attempt& attempt) {
  return to_tree(attempt, to_tree(attempt.start));
}

struct RunHistory {
  RunStatus status;
  std::vector<Attempt> attempts;  ///< The oldest comes first.
  /// How many starts by an earlier convoy left no record. Their jobs are still listed.
  int64_t unrecorded_starts = 0;
};

/// Returns the history of a run, or of each run of a sweep. It writes nothing. Throws InputError
/// for any other folder.
std::vector<RunHistory> find_histories(const Path& folder);

}  // namespace convoy
