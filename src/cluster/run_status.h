// What is known of a run or a sweep, from its folders and from the scheduler.
#pragma once

#include <set>

#include <map>

#include "convoy/cluster/status.h"
#include "ending.h"

namespace convoy {

/// A run or a sweep, as a command's operand names it.
struct RunGroup {
  Path root;                       ///< The sweep's folder, also for one of its points.
  std::vector<SweepPoint> points;  ///< Those that are meant. A lone run has one without a name.
  bool is_sweep = false;           ///< Whether a whole sweep is meant.
  std::optional<Submission> submission;          ///< The latest.
  std::map<std::string, int64_t> chain_indices;  ///< For each of the submission's points.

  Path folder_of(const SweepPoint& point) const {
    return point.name.empty() ? root : root / point.name;
  }
  std::vector<Path> folders() const;

  bool is_submitted(const SweepPoint& point) const { return chain_indices.contains(point.name); }
};

/// Throws InputError for a folder that is neither.
RunGroup find_group(const Path& folder);

/// The task that the summary of `run` names. The summary's file dates it.
std::optional<Task> task_of_run(const Path& run, const RunSummary& summary);

/// That task, if it is the one that `holder` runs in.
std::optional<Task> task_of_holder(const Path& run, const LockHolder& holder);

/// The end of a sentence about a job that waits in vain or is suspended. Empty for any other.
std::string advice_on_job(const JobState& state);

struct GroupStatus {
  std::vector<RunStatus> runs;  ///< In the order of the points.
  std::vector<JobStatus> jobs;
  std::vector<std::string> advice;  ///< On the jobs, and what holds for several points alike.
};

/// It asks the scheduler a few times at most, and its work grows in step with the points.
GroupStatus find_statuses(const RunGroup& group, const JobLogs& logs);

/// Ranks the runs, and adds the statistics over seeds.
SweepStatus sweep_status(const Path& folder, GroupStatus found);

/// The distinct folds of a sweep's points, rising. Each of the `values` is one point's.
std::set<int64_t> folds_among(const std::vector<Tree>& values);

/// Groups the scored `runs` over their folds if they have several, and else over their seeds.
std::vector<SweepGroup> group_points(const std::vector<RunStatus>& runs);

}  // namespace convoy
