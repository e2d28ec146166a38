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
};

struct SubmitPlan {
  std::string name;
  Site site;
  Path root;  ///< Absolute.
  Sweep sweep;
  std::vector<PlannedRun> runs;
  Forecast forecast;  ///< The longest run's, with the most memory that any needs.

  /// The lower of the sweep's cap and the site's; 0 for none.
  int64_t most_queued() const;

  ScriptSpec script_spec(ScriptSpec::Kind kind) const;

  /// Writes the snapshots and the script into `folder`, and makes the folder for logs.
  void write(const Path& folder, const std::string& script) const;

  /// For a script outside a submission. Its name follows from the snapshots, so that a script that
  /// waits keeps its own.
  Path folder_by_content(const char* kind) const;
};

/// Throws InputError for what lies beyond the site's limits.
void require_grantable(const Request& request, const Site& site);

/// Throws InputError. Torque takes PBS Pro's words, and grants one core.
void require_matching_scheduler(const Site& site);

enum class Purpose { script, submit, probe };

/// It writes nothing. Throws if a job is wrong, does not fit, differs from the run in its folder,
/// or asks more than the site or this build offers. A probe ignores the runs' folders.
SubmitPlan make_submit_plan(const JobOptions& options, Purpose purpose);

}  // namespace convoy
