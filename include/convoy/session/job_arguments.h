// What a command line says of a job: its file, overrides, sweep, site and folder.
#pragma once

#include "convoy/cluster/site.h"
#include "convoy/session/arguments.h"

namespace convoy {

/// `own`, then --set, --point, and a flag for each key of [resources].
std::vector<Option> job_options(std::vector<Option> own);

Option run_dir_option();
Option debug_sync_option();

/// The value of one --set. Throws InputError.
Override read_setting(const std::string& setting);

/// The one that `resources` names, else the user's own if there is one.
std::optional<Site> site_of(const ResourceSpec& resources,
                            const std::vector<Override>& overrides = {});

class JobArguments {
 public:
  /// `overrides` are those that the command makes of flags of its own.
  explicit JobArguments(const Arguments& arguments, std::vector<Override> overrides = {});

  const Sweep& sweep() const { return sweep_; }

  /// The one that --point names. Without that a nameless one, which load() refuses for a sweep.
  SweepPoint single_point() const;

  /// All of a sweep's unless --point is given. Else as single_point().
  std::vector<SweepPoint> points() const;

  /// The job.toml of the run that the point would resume. Empty if there is none.
  std::string recorded_job(const SweepPoint& point) const;

  /// With the defaults that `recorded` gives, as a resume takes them.
  JobSpec load(const SweepPoint& point, const std::string& recorded) const;
  JobSpec load(const SweepPoint& point) const { return load(point, recorded_job(point)); }

  /// The one that the job or --site names, else the user's own if there is one.
  std::optional<Site> find_site(const JobSpec& job) const;

  /// The run's folder, or the sweep's. Throws InputError if it holds the other kind.
  Path root(const JobSpec& job) const;

  /// Under which name the job's timings are kept.
  std::string site_name(const JobSpec& job) const;

 private:
  Path root_unchecked(const JobSpec& job) const;
  Path folder_of(const SweepPoint& point) const;

  const Arguments& arguments_;
  std::vector<Override> overrides_;
  std::vector<Override> site_overrides_;
  Sweep sweep_;
};

}  // namespace convoy
