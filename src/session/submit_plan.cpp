#include "submit_plan.h"

#include <algorithm>

#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/plugin.h"
#include "convoy/base/units.h"
#include "convoy/cluster/scheduler.h"
#include "convoy/cluster/site_limits.h"
#include "convoy/cluster/status.h"
#include "convoy/comm/mpi.h"
#include "module_copies.h"
#include "run_checks.h"
#include "target.h"

namespace convoy {
namespace {

Site require_site(const JobSource& source, const JobSpec& job) {
  if (std::optional<Site> site = source.find_site(job)) return *site;
  throw InputError(
      "no site was given; pass --site slurm, pbspro or torque, or draft a profile with convoy site "
      "-o {}",
      default_site_file());
}

/// The script has the say on these, so that a person can change them there.
std::string snapshot_of(JobSpec job) {
  for (const char* key :
       {"device", "nodes", "ranks", "threads", "memory", "gpu_type", "walltime", "site"}) {
    job.resolved.find("resources")->erase(key);
  }
  return job.to_toml();
}

bool has_finished(const RunFolder& folder, const CheckpointHeader& earlier,
                  const Workload& workload) {
  const RunSummary summary = folder.read_summary();
  if (summary.state != RunState::done) return false;
  if (!summary.stopped_early) return earlier.step == workload.steps();
  return job_of(earlier).at("train").integer_or("patience", 0) == workload.job().train.patience;
}

void require_runnable(const Forecast& forecast) {
  const Layout& layout = forecast.request.layout;
  if (layout.on_gpu && !std::filesystem::exists(plugin_path("cuda"))) {
    throw InputError(
        "the job would ask for GPUs, but this convoy was built without CUDA; build it "
        "with -DCONVOY_CUDA=ON, or pass --device cpu");
  }
  forecast.require_no_refusal();
  forecast.fit.require();
}

void cover(Forecast& all, const Forecast& one) {
  const int64_t memory = std::max(all.request.node_memory, one.request.node_memory);
  const int64_t scratch = std::max(all.request.node_scratch, one.request.node_scratch);
  if (one.request.walltime > all.request.walltime || one.seconds > all.seconds) {
    const int64_t walltime = std::max(all.request.walltime, one.request.walltime);
    all = one;
    all.request.walltime = walltime;
  }
  all.request.node_memory = memory;
  all.request.node_scratch = scratch;
}

/// Where the scheduler cannot throttle an array, the array must be no wider than the throttle.
void fit_array_to_throttle(SubmitPlan& planned) {
  const int64_t at_once = planned.sweep.max_running;
  if (at_once == 0 || at_once >= std::ssize(planned.runs)) return;
  int& max_array = planned.site.max_array;
  if ((max_array == 0 || max_array > at_once) && lacks_array_throttle(planned.site)) {
    max_array = static_cast<int>(at_once);
  }
}

void warn_of_small_disk(const Request& request, const Site& site) {
  if (site.node_scratch == 0 || request.node_scratch <= site.node_scratch) return;
  log_warning(
      "staging needs {} on each node, but the site's nodes offer only {}; set data.stage to false, "
      "or correct node_scratch in the profile",
      format_bytes(request.node_scratch), format_bytes(site.node_scratch));
}

void add_run(const JobSource& source, const SweepPoint& point, Purpose purpose,
             SubmitPlan& planned) {
  JobSpec job = source.load(point);
  const std::string snapshot = snapshot_of(job);
  const RunFolder folder(point.name.empty() ? planned.root : planned.root / point.name);
  folder.read_summary();  // refuses a folder with other files of a run's names
  const std::optional<CheckpointHeader> earlier =
      purpose == Purpose::probe ? std::nullopt : newest_header(folder);
  choose_init_checkpoint(job, earlier ? job_of(*earlier) : Tree());
  const Workload workload(std::move(job), earlier);
  if (earlier) {
    require_same_job(*earlier, folder, workload,
                     fingerprint_to_resume(*earlier, folder, *workload.data().train));
  } else {
    check_new_run(workload);
    if (planned.runs.empty()) check_modules_if_quick(workload.job());
  }
  check_schedule(workload, earlier ? earlier->step : 0);

  // Slurm takes a job that is too long for its partition, and then never starts it.
  if (planned.runs.empty()) {
    Site asked = planned.site;
    ask_for_limits(asked, find_target(workload, planned.site).layout);
    // A script may be meant for another day or cluster, but must not ask for cores that are
    // threads.
    planned.site.node_cores = asked.node_cores;
    if (purpose != Purpose::script) planned.site = asked;
  }
  const Layout layout = planned.runs.empty() ? find_target(workload, planned.site).layout
                                             : planned.forecast.request.layout;
  const Forecast forecast = make_forecast(workload, find_target(workload, planned.site, layout),
                                          earlier ? earlier->step : 0);
  require_runnable(forecast);
  cover(planned.forecast, forecast);
  planned.runs.push_back({point, snapshot, earlier && has_finished(folder, *earlier, workload),
                          modules_of(workload.job())});
}

}  // namespace

void require_matching_scheduler(const Site& site) {
  if (site.scheduler == "slurm") return;
  const std::string found = scheduler_at_hand();
  if (found.empty() || found == site.scheduler) return;
  throw InputError(
      "the site '{}' is for {}, but this machine has {}; pass --site {}, or draft a profile with "
      "convoy site",
      site.name, site.scheduler, found, found);
}

int64_t SubmitPlan::most_queued() const {
  const int64_t lower = std::min<int64_t>(sweep.max_queued, site.max_queued);
  return lower > 0 ? lower : std::max<int64_t>(sweep.max_queued, site.max_queued);
}

ScriptSpec SubmitPlan::script_spec(ScriptSpec::Kind kind) const {
  ScriptSpec spec{.kind = kind,
                  .name = name,
                  .request = forecast.request,
                  .program = std::filesystem::read_symlink("/proc/self/exe"),
                  .mpi_version = mpi_version(),
                  .pbs_folder = folder_of_program("qstat"),
                  .root = root,
                  .max_running = sweep.max_running};
  for (const PlannedRun& run : runs) {
    if (!run.point.name.empty()) spec.points.push_back(run.point.name);
  }
  return spec;
}

void SubmitPlan::write(const Path& folder, const std::string& script) const {
  make_folder(log_folder(root));  // Slurm fails a job without a word if it is missing.
  if (!sweep.points.empty()) record_sweep(root, sweep.points);
  ModuleCopies copies(root);
  for (const PlannedRun& run : runs) {
    copies.add(run.modules);
    write_file(snapshot_path(folder, run.point.name), run.snapshot);
  }
  copies.keep();
  write_file(folder / "job.sh", script);
}

Path SubmitPlan::folder_by_content(const char* kind) const {
  Hasher hasher;
  for (const PlannedRun& run : runs) hasher.add(run.snapshot);
  return root / "cluster" / fmt::format("{}-{}", kind, hasher.hex().substr(0, 8));
}

SubmitPlan make_submit_plan(const JobOptions& options, Purpose purpose) {
  const JobSource source(options);
  std::vector<SweepPoint> points = source.points();
  if (purpose == Purpose::probe) points.resize(1);
  const JobSpec first = source.load(points[0]);
  SubmitPlan planned{
      .name = first.name,
      .site = require_site(source, first),
      .root = std::filesystem::weakly_canonical(std::filesystem::absolute(source.root(first))),
      .sweep = source.sweep()};
  if (!planned.root.has_filename()) planned.root = planned.root.parent_path();
  for (const SweepPoint& point : points) add_run(source, point, purpose, planned);
  if (purpose != Purpose::probe) require_same_sweep(source, planned.root, "");
  if (purpose == Purpose::submit) fit_array_to_throttle(planned);
  warn_of_small_disk(planned.forecast.request, planned.site);
  for (const std::string& warning : planned.forecast.warnings) log_warning(warning);
  return planned;
}

}  // namespace convoy
