// What a run went through: its own records of its starts, joined with its submissions' jobs.
#pragma once

#include "convoy/base/files.h"

namespace convoy {

struct RunHistory {
  Path folder;
  std::string point;  ///< Its name in a sweep; empty for a lone run.
  std::string state;  ///< As `convoy status` has it.

  /// Oldest first: a start's record, or what little is known of a job that left none. Each has
  /// `outcome` in words, and in a scheduler `job` as its name and perhaps `exit_status`.
  std::vector<Tree> attempts;

  int64_t unrecorded_starts = 0;  ///< By an earlier convoy. The jobs of these are still listed.
};

/// Of a run, or of each of a sweep's. It writes nothing. Throws InputError for any other folder.
std::vector<RunHistory> find_histories(const Path& folder);

}  // namespace convoy
