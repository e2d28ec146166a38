#include "convoy/session/job_source.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/files.h"
#include "convoy/cluster/status.h"
#include "convoy/model/model.h"
#include "convoy/run_dir/folder.h"
#include "run_checks.h"

namespace convoy {

bool JobOptions::requests(std::string_view key) const {
  return std::ranges::count(resources, fmt::format("resources.{}", key), &Override::key) > 0;
}

Override read_setting(const std::string& setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string::npos) {
    throw InputError("--set {}: expected KEY=VALUE, as in train.epochs=5", setting);
  }
  return {std::string(trim(setting.substr(0, equals))),
          std::string(trim(setting.substr(equals + 1))), fmt::format("--set {}", setting)};
}

std::optional<Site> site_of(const ResourceSpec& resources, const std::vector<Override>& overrides) {
  if (!resources.site.empty()) return load_site(resources.site, overrides);
  std::error_code absent;
  if (std::filesystem::exists(default_site_file(), absent)) {
    return load_site(default_site_file(), overrides);
  }
  if (overrides.empty()) return std::nullopt;
  throw InputError("{}: there is no site to change; give --site", overrides[0].origin);
}

JobSource::JobSource(JobOptions options) : options_(std::move(options)) {
  constexpr std::string_view site_prefix = "site.";
  for (Override change : options_.settings) {
    const bool is_for_site = change.key.starts_with(site_prefix);
    if (is_for_site) change.key.erase(0, site_prefix.size());
    (is_for_site ? site_overrides_ : overrides_).push_back(change);
  }
  append(overrides_, options_.resources);
  sweep_ = load_sweep(options_.file, overrides_);
}

SweepPoint JobSource::single_point() const {
  if (!options_.point) return {};
  const int64_t point = *options_.point;
  if (sweep_.points.empty())
    throw InputError("{} has no [sweep]; leave --point out", options_.file);
  if (point < 1 || point > std::ssize(sweep_.points)) {
    throw InputError("--point must be a whole number from 1 to {}, found '{}'",
                     sweep_.points.size(), point);
  }
  return sweep_.points[point - 1];
}

std::vector<SweepPoint> JobSource::points() const {
  if (sweep_.points.empty() || options_.point) return {single_point()};
  return sweep_.points;
}

std::string JobSource::recorded_job(const SweepPoint& point) const {
  const RunFolder folder(folder_of(point));
  const Path file = folder.path() / "job.toml";
  return is_present(file) && folder.newest_step() > 0 ? read_file(file) : "";
}

JobSpec JobSource::load(const SweepPoint& point, const std::string& recorded) const {
  return load_job(options_.file, overrides_, point.name.empty() ? nullptr : &point,
                  recorded.empty() ? Tree() : parse_toml(recorded, folder_of(point) / "job.toml"),
                  kept_modules(point));
}

KeptModules JobSource::kept_modules(const SweepPoint& point) const {
  const Path run = folder_of(point);
  // A submission's snapshots lie two folders below its run or its sweep.
  const Path beside = std::filesystem::absolute(options_.file).parent_path();
  const auto graphs = [run] {
    return newest_header(RunFolder(run)).value_or(CheckpointHeader()).modules;
  };
  return {
      {run, point.name.empty() ? run : run.parent_path(), beside, beside / "..", beside / "../.."},
      graphs,
      options_.pinned_modules};
}

Path JobSource::root_unchecked(const JobSpec& job) const {
  if (!options_.run_dir.empty()) return options_.run_dir;
  return find_site(job).value_or(Site()).run_root / "runs" / job.name;
}

Path JobSource::folder_of(const SweepPoint& point) const {
  return root_unchecked(load_name_and_resources(options_.file, overrides_)) / point.name;
}

std::optional<Site> JobSource::find_site(const JobSpec& job) const {
  return site_of(job.resources, site_overrides_);
}

Path JobSource::root(const JobSpec& job) const {
  Path root = root_unchecked(job);
  std::error_code absent;
  const bool is_sweep = !sweep_.points.empty();
  if (is_sweep ? std::filesystem::exists(root / "summary.json", absent) : is_sweep_folder(root)) {
    throw InputError("{} holds {}; give this job its own folder with --run-dir", root,
                     is_sweep ? "a single run" : "a sweep");
  }
  return root;
}

std::string JobSource::site_name(const JobSpec& job) const {
  if (job.resources.site.empty() && site_overrides_.empty()) return environment("CONVOY_JOB_SITE");
  return find_site(job).value_or(Site()).name;
}

}  // namespace convoy
