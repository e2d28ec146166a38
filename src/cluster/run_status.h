// What is known of one run, from its folder and from the scheduler.
#pragma once

#include "convoy/cluster/status.h"
#include "convoy/cluster/submission.h"

namespace convoy {

/// A run or a sweep, as a command's operand names it.
struct RunGroup {
  Path root;                       ///< The sweep's folder, also for one of its points.
  std::vector<SweepPoint> points;  ///< Those that are meant. A lone run has one without a name.
  bool is_sweep = false;           ///< Whether a whole sweep is meant.
  std::optional<Submission> submission;

  Path folder_of(const SweepPoint& point) const {
    return point.name.empty() ? root : root / point.name;
  }

  /// Whether the latest submission has the point.
  bool is_submitted(const SweepPoint& point) const;
};

/// Throws InputError for a folder that is neither.
RunGroup find_group(const Path& folder);

/// The status of each point, in their order.
std::vector<RunStatus> statuses_of(const RunGroup& group);

/// The task that the summary says trained the run last.
std::optional<Task> task_in(const RunSummary& summary);

struct Ending {
  std::string why;
  std::string fix;  ///< Empty where nothing needs changing.
};

/// What is left of a task that has ended.
struct Evidence {
  RunSummary summary;  ///< Empty if the task never wrote to it.
  std::optional<int> status;
  std::string scheduler_state;
  std::string log;
};

Ending explain_ending(const Evidence& evidence);

/// The files that the script and the scheduler wrote for the task. The script's comes first.
std::vector<Path> logs_of(const Path& root, const Task& task);

/// The last lines of each of those files.
std::string end_of_logs(const Path& root, const Task& task);

/// Ranks the runs, and adds the statistics over seeds.
SweepStatus sweep_status(const Path& folder, std::vector<RunStatus> runs);

}  // namespace convoy
