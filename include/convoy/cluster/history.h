// What a run went through: its own records of its starts, joined with its submissions' jobs.
#pragma once

#include "convoy/cluster/status.h"

namespace convoy {

/// A start of the run, a scheduler's job that was meant to start it, or both.
struct Attempt {
  std::optional<StartRecord> start;
  std::optional<Task> task;
  std::optional<int64_t> first_step;  ///< A job that has not begun has none.
  std::optional<int> exit_status;
  Nullable<std::string> job;  ///< The job's name, such as "12_3".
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
