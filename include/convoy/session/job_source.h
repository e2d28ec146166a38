// Which job an operation is about: its file, the changes to it, its sweep, site and run folder.
#pragma once

#include "convoy/cluster/site.h"
#include "convoy/model/modules.h"

namespace convoy {

struct JobOptions {
  Path file;
  std::vector<Override> settings;  ///< From --set. A key that starts with "site." changes the site.
  std::vector<Override> resources;  ///< From flags such as --ranks. They apply after the settings.
  std::optional<int64_t> point;     ///< One point of the job's sweep, counted from 1.
  Path run_dir;                     ///< If empty, runs/<job name> under the site's run_root.
  std::map<Path, Path> pinned_modules;  ///< As KeptModules::pinned.

  /// Whether `resources` gives this key of [resources], such as "walltime".
  bool requests(std::string_view key) const;
};

/// Reads "KEY=VALUE", as --set takes it. Throws InputError.
Override read_setting(const std::string& setting);

/// The site that `resources` names, or else the user's own profile if there is one.
std::optional<Site> site_of(const ResourceSpec& resources,
                            const std::vector<Override>& overrides = {});

/// Loads the job of each point that the options select. Every function may throw InputError.
class JobSource {
 public:
  explicit JobSource(JobOptions options);

  const Sweep& sweep() const { return sweep_; }

  /// The point that the options name, or else a nameless one, which load() refuses for a sweep.
  SweepPoint single_point() const;

  /// All points of a sweep, unless the options name one. A plain job has one nameless point.
  std::vector<SweepPoint> points() const;

  /// The job.toml of the run that the point would resume. Empty if there is none.
  std::string recorded_job(const SweepPoint& point) const;

  /// Keys that the file leaves open take their values from the `recorded` job, as in a resume.
  JobSpec load(const SweepPoint& point, const std::string& recorded) const;
  JobSpec load(const SweepPoint& point) const { return load(point, recorded_job(point)); }

  /// The copies of modules in the point's run and its sweep, and in the run that the job file
  /// belongs to, and then the graphs in the run's newest checkpoint.
  KeptModules kept_modules(const SweepPoint& point) const;

  /// site_of() the job, with the settings that change the site.
  std::optional<Site> find_site(const JobSpec& job) const;

  /// The folder of the run or of the sweep. One that holds the other kind is refused.
  Path root(const JobSpec& job) const;

  /// The name of the site under which the job's timings are kept.
  std::string site_name(const JobSpec& job) const;

 private:
  Path root_unchecked(const JobSpec& job) const;
  Path folder_of(const SweepPoint& point) const;

  JobOptions options_;
  std::vector<Override> overrides_;
  std::vector<Override> site_overrides_;
  Sweep sweep_;
};

}  // namespace convoy
