// What `script` and `submit` hand to a scheduler: checked jobs, and one request that serves them
// all.
#pragma once

#include "convoy/cluster/script.h"
#include "convoy/fit/forecast.h"
#include "convoy/session/job_source.h"

namespace convoy {

struct PlannedRun {
  SweepPoint point;
  std::string snapshot;  ///< The job as it is now, as TOML.
  bool is_finished = false;
  std::vector<ModuleSpec> modules;  ///< Those that the snapshot names by their hashes.
};

struct SubmitPlan {
  std::string name;
  Site site;
  Path root;  ///< Absolute.
  Sweep sweep;
  std::vector<PlannedRun> runs;
  Forecast forecast;  ///< The longest run's, with the most memory that any needs.

  /// The most jobs that may wait in the queue, by the sweep and the site; 0 for no limit.
  int64_t most_queued() const;

  ScriptSpec script_spec(ScriptSpec::Kind kind) const;

  /// Writes the snapshots and the script into `folder`, makes the folder for logs, and copies
  /// the modules, whose files may change while the jobs wait.
  void write(const Path& folder, const std::string& script) const;

  /// The folder for a script outside a submission. Its name is a hash of the snapshots, so that a
  /// later script does not overwrite those of one that still waits in the queue.
  Path folder_by_content(const char* kind) const;
};

/// Throws InputError if the site is for the other kind of PBS than this machine has. Torque would
/// accept PBS Pro's directives, and grant a single core.
void require_matching_scheduler(const Site& site);

enum class Purpose { script, submit, probe };

/// It writes nothing. Throws if a job is wrong, does not fit, differs from the run in its folder,
/// or asks more than the site or this build offers. A probe ignores the runs' folders.
SubmitPlan make_submit_plan(const JobOptions& options, Purpose purpose);

}  // namespace convoy
