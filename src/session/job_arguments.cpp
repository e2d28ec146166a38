#include "convoy/session/job_arguments.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/outage.h"
#include "convoy/cluster/status.h"
#include "convoy/run_dir/folder.h"

namespace convoy {
namespace {

std::vector<Option> resource_options() {
  return {{"device", "NAME", "auto, cpu or cuda"},
          {"transport", "NAME", "between GPUs: nccl (the default), or mpi through the host"},
          {"nodes", "N", "nodes to spread the ranks over"},
          {"ranks", "N", "ranks on all nodes together"},
          {"threads", "N", "threads per rank (default: its share of the cores)"},
          {"memory", "SIZE", "RAM on each node"},
          {"gpu-memory", "SIZE", "memory of each GPU"},
          {"gpu-type", "NAME", "the kind of GPU to ask for"},
          {"data-memory", "SIZE", "the most RAM that a rank may hold data in"},
          {"walltime", "TIME", "length of a job; training pauses with a checkpoint before its end"},
          {"site", "SITE", "a site profile's path, or a shipped one's name"}};
}

Override read_resource_flag(const Option& option, const std::string& value) {
  // As a JSON string a name stays text, even one like 2080.
  const bool is_text = option.value == "NAME" || option.value == "SITE";
  return {"resources." + replace_all(option.name, "-", "_"), is_text ? to_json(value) : value,
          fmt::format("--{} {}", option.name, value)};
}

}  // namespace

Override read_setting(const std::string& setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string::npos) {
    throw InputError("--set {}: expected KEY=VALUE, as in train.epochs=5", setting);
  }
  return {std::string(trim(setting.substr(0, equals))),
          std::string(trim(setting.substr(equals + 1))), fmt::format("--set {}", setting)};
}

std::vector<Option> job_options(std::vector<Option> own) {
  own.push_back({"set", "KEY=VALUE",
                 "override a key, as in train.epochs=5 or site.queue=short; repeatable", true});
  own.push_back({"point", "N", "only the Nth point of the job's [sweep]"});
  for (const Option& option : resource_options()) own.push_back(option);
  return own;
}

Option run_dir_option() {
  return {"run-dir", "DIR", "the run folder (default: runs/<job name> under the site's run_root)"};
}

Option debug_sync_option() {
  return {"debug-sync", "", "wait for the GPU after each op, so that a fault names its layer"};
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

JobArguments::JobArguments(const Arguments& arguments, std::vector<Override> overrides)
    : arguments_(arguments), overrides_(std::move(overrides)) {
  constexpr std::string_view site_prefix = "site.";
  for (const std::string& setting : arguments.all("set")) {
    Override change = read_setting(setting);
    const bool is_for_site = change.key.starts_with(site_prefix);
    if (is_for_site) change.key.erase(0, site_prefix.size());
    (is_for_site ? site_overrides_ : overrides_).push_back(change);
  }
  for (const Option& option : resource_options()) {
    if (!arguments.has(option.name)) continue;
    overrides_.push_back(read_resource_flag(option, arguments.text(option.name)));
  }
  sweep_ = load_sweep(arguments.operand(), overrides_);
}

SweepPoint JobArguments::single_point() const {
  if (!arguments_.has("point")) return {};
  if (sweep_.points.empty()) {
    throw InputError("{} has no [sweep]; leave --point out", arguments_.operand());
  }
  return sweep_.points.at(arguments_.integer("point", 1, std::ssize(sweep_.points), 1) - 1);
}

std::vector<SweepPoint> JobArguments::points() const {
  if (sweep_.points.empty() || arguments_.has("point")) return {single_point()};
  return sweep_.points;
}

std::string JobArguments::recorded_job(const SweepPoint& point) const {
  const RunFolder folder(folder_of(point));
  const Path file = folder.path() / "job.toml";
  return is_present(file) && folder.newest_step() > 0 ? read_file(file) : "";
}

JobSpec JobArguments::load(const SweepPoint& point, const std::string& recorded) const {
  return load_job(arguments_.operand(), overrides_, point.name.empty() ? nullptr : &point,
                  recorded.empty() ? Tree() : parse_toml(recorded, folder_of(point) / "job.toml"));
}

Path JobArguments::root_unchecked(const JobSpec& job) const {
  if (arguments_.has("run-dir")) return arguments_.text("run-dir");
  return find_site(job).value_or(Site()).run_root / "runs" / job.name;
}

Path JobArguments::folder_of(const SweepPoint& point) const {
  return root_unchecked(load_name_and_resources(arguments_.operand(), overrides_)) / point.name;
}

std::optional<Site> JobArguments::find_site(const JobSpec& job) const {
  return site_of(job.resources, site_overrides_);
}

Path JobArguments::root(const JobSpec& job) const {
  Path root = root_unchecked(job);
  std::error_code absent;
  const bool is_sweep = !sweep_.points.empty();
  if (is_sweep ? std::filesystem::exists(root / "summary.json", absent) : is_sweep_folder(root)) {
    throw InputError("{} holds {}; give this job its own folder with --run-dir", root,
                     is_sweep ? "a single run" : "a sweep");
  }
  return root;
}

std::string JobArguments::site_name(const JobSpec& job) const {
  if (job.resources.site.empty() && site_overrides_.empty()) return environment("CONVOY_JOB_SITE");
  return find_site(job).value_or(Site()).name;
}

}  // namespace convoy
