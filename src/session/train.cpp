#include "convoy/session/train.h"

#include "agreement.h"
#include "attention_check.h"
#include "convoy/base/clock.h"
#include "convoy/base/log.h"
#include "convoy/base/retry.h"
#include "convoy/base/units.h"
#include "convoy/cluster/scheduler.h"
#include "convoy/cluster/status.h"
#include "convoy/data/fingerprint.h"
#include "convoy/os/cores.h"
#include "convoy/os/process.h"
#include "convoy/session/sources.h"
#include "devices.h"
#include "module_copies.h"
#include "run_checks.h"
#include "setup.h"

namespace convoy {
namespace {

/// The lock alone would take a run that the scheduler has suspended on another node for a dead one.
void claim_run(RunFolder& folder, const std::optional<Task>& task) {
  const std::optional<LockHolder> holder = find_holders({folder.path()})[0];
  if (holder && holder->state == LockHolder::State::suspended)
    RunLock::refuse(folder.path(), holder->describe());
  folder.claim(task ? task->name() : "");
}

/// The first rank looks, since others' listings may lag.
std::optional<CheckpointHeader> find_checkpoint(const RunFolder& folder, Communicator& ranks) {
  std::optional<CheckpointHeader> header;
  if (ranks.rank() == 0) header = newest_sound_checkpoint(folder);
  const int64_t step = broadcast(ranks, header ? header->step : 0);
  if (step == 0) return std::nullopt;
  if (!header) header = read_checkpoint_header(folder.checkpoint_path(step));
  require_one_checkpoint(*header, folder.checkpoint_path(step), ranks);
  return header;
}

/// The earlier of the allocation's end and the job's own walltime.
Deadline deadline_within(const Allocation& allocation, double walltime) {
  const double start = allocation.start > 0
                           ? allocation.start
                           : unix_time() - seconds_since_process_start() - suspended_seconds();
  double end = allocation.end;
  if (walltime > 0 && (end == 0 || start + walltime < end)) end = start + walltime;
  if (end == 0) return {};
  log_info("the walltime ends in {}", format_seconds(std::max(end - unix_time(), 0.0)));
  return {end, end - start};
}

Deadline find_deadline(const std::optional<Task>& task, double walltime) {
  if (!task) return deadline_within({}, walltime);
  const std::optional<Allocation> answer = find_allocation(*task);
  if (!answer && walltime == 0) {
    log_warning(
        "the scheduler did not say when this job ends; give --walltime, so that the run"
        " saves a checkpoint in time");
  }
  Deadline deadline = deadline_within(answer.value_or(Allocation()), walltime);
  deadline.find_end = [task = *task, walltime] {
    const std::optional<Allocation> later = find_allocation(task);
    return later ? deadline_within(*later, walltime).end : 0;
  };
  return deadline;
}

/// Lets `convoy status` tell whose run this is. A submission's jobs train the snapshots in its
/// folder.
void note_origin(const std::optional<Task>& task, const Path& job_file, RunSummary& facts) {
  const Path folder = job_file.parent_path();
  const bool is_submitted = std::filesystem::exists(folder / "submission.json");
  facts.submission = is_submitted ? std::optional(folder.filename().string()) : std::nullopt;
  facts.job =
      task ? std::optional(SchedulerJob{task->scheduler, task->job, task->index}) : std::nullopt;
}

/// Checks the data before the first step. All ranks call this together.
void prepare_data(const TrainingData& data, Communicator& ranks) {
  for (Dataset* held_out : {data.eval, data.test}) {
    if (held_out != nullptr) held_out->require_written();  // now, and not after the training
  }
  require_one_dataset(data, ranks);
  // All ranks make any pass over the cases together, and not after the first has fingerprinted
  // them.
  data.train->prepare();
}

/// A new run reads its starting weights from its own copies of the modules, which nobody
/// overwrites.
void start_from_copies(JobSpec& job, ModuleCopies& copies, const KeptModules& kept,
                       Session& session) {
  if (!job.has_module()) return;
  if (session.is_first()) copies.add(modules_of(job));
  session.wait_for_all_ranks();
  reopen_modules(job, kept);
}

TrainingOptions training_options(const Workload& workload, int64_t first_step) {
  const JobSpec& job = workload.job();
  TrainingOptions options{
      .job = job.to_toml(), .steps = {first_step, workload.steps()}, .spec = job.train};
  options.spec.eval_every = workload.eval_every();
  // The weights are at their best where a cosine ends, and a run that was made longer ended there.
  for (const NetworkSpec& network : job.networks)
    append(options.further_evals, network.optimizer.restarts);
  return options;
}

/// Stores a run's timings, for the forecasts of later plans.
void keep_timings(const Setup& setup, const std::string& site, const DeviceFacts& device,
                  const RunSummary& summary) {
  const auto later_steps = static_cast<double>(std::max<int64_t>(summary.timings->steps - 1, 1));
  setup.keep_timings(site, "train", device, *summary.timings, *summary.reading,
                     summary.reading->later_wait_seconds / later_steps);
}

}  // namespace

TrainResult train(Session& session, const TrainOptions& asked) {
  retry_seconds();  // A bad setting is refused now, and not when a write has failed.
  const JobSource source(asked.job);
  const SweepPoint point = source.single_point();
  const bool is_first = session.is_first();
  // The first rank looks, since others' listings may lag.
  JobSpec job = source.load(
      point, broadcast_text(*session.ranks, is_first ? source.recorded_job(point) : ""));
  const std::string site = source.site_name(job);
  const DeviceFacts device = start_device(job, asked.job, asked.debug_sync, session);
  RunSummary facts{.host = find_own_cores().host, .platform = platform_of(device)};
  facts.merge(device);
  warn_of_mixed_platforms(facts.platform, *session.ranks);
  const std::optional<Task> task = current_task();
  const Path root = source.root(job);
  RunFolder& folder = session.folder.emplace(point.name.empty() ? root : root / point.name);
  if (is_first) claim_run(folder, task);
  const std::optional<CheckpointHeader> earlier = find_checkpoint(folder, *session.ranks);
  if (is_first) choose_init_checkpoint(job, earlier ? job_of(*earlier) : Tree());
  if (is_first && !point.name.empty()) require_same_sweep(source, root, point.name);
  ModuleCopies copies(folder.path());
  if (!earlier) start_from_copies(job, copies, source.kept_modules(point), session);

  Workload workload(std::move(job), earlier);
  prepare_data(workload.data(), *session.ranks);
  TrainingOptions options = training_options(workload, earlier ? earlier->step : 0);
  options.spec.init = broadcast_text(*session.ranks, options.spec.init);
  if (is_first) {
    Dataset& data = *workload.data().train;
    // It reads the first rows, whose chunk the fingerprint then finds decoded.
    if (!earlier) check_new_run(workload);
    facts.data_stamp = file_stamp(data.info());
    facts.data_change_stamp = change_stamp(data.info());
    options.data = earlier ? fingerprint_to_resume(*earlier, folder, data) : fingerprint(data);
    if (earlier) require_same_job(*earlier, folder, workload, options.data);
    if (earlier) link_moved_init(*earlier, folder, workload.job());
    if (!earlier) require_usable_scales(workload.job().data, data);
    facts.platform_changes =
        note_platform_change(folder.summary(), facts.platform, options.steps.begin);
    check_schedule(workload, options.steps.begin);
    options.modules = graphs_of(workload.job());
    options.deadline = find_deadline(task, workload.job().resources.walltime);
    if (device.gpu) {
      options.used_gpu_bytes = [&] { return used_gpu_bytes(*session.engine, device); };
    }
  }
  if (!earlier) settle_target_scaling(workload, *session.ranks);
  const Setup setup(workload, source, session, !earlier);
  require_sound_attention(setup.rank());
  if (is_first) {
    if (!point.name.empty()) record_sweep(root, source.sweep().points);
    const Tree fingerprints = require_like_other_points(workload, options.data, folder.path());
    if (fingerprints.has("train")) facts.fingerprints = fingerprints;
  }
  session.wait_for_all_ranks();
  facts.merge(setup.facts());
  note_origin(task, asked.job.file, facts);
  facts.eval_is_test = workload.evaluates_on_test_data();
  options.facts = facts;
  options.earlier_seconds = session.earlier_seconds;
  options.is_batch_job = task.has_value();
  options.pauses_on_signals = asked.pauses_on_signals;
  const ExitStatus status = train(setup.rank(), workload.data(), options, folder);
  if (!is_first) return {status};

  const RunSummary& summary = folder.summary();
  if (summary.step > options.steps.begin) keep_timings(setup, site, device, summary);
  return {status, folder.path(), summary};
}

}  // namespace convoy
