#include "convoy/session/submit.h"

#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/cluster/submission.h"
#include "convoy/run_dir/folder.h"
#include "submit_plan.h"

namespace convoy {
namespace {

constexpr int64_t probe_walltime = 600;

/// doctor loads CUDA's libraries to name their versions, also where the job needs none of them.
constexpr int64_t doctor_bytes = int64_t{1} << 30;

void require_idle(const SubmitPlan& planned) {
  const std::optional<Submission> last = Submission::latest(planned.root);
  for (const QueuedJob& job : last ? last->recent_jobs() : std::vector<QueuedJob>()) {
    const JobState state = query_job({last->settings().scheduler, job.id});
    if (state.phase == JobPhase::ended || last->open_points().empty()) continue;
    if (!state.is_live()) {
      throw Error(
          "cannot tell whether job {} of {} has ended ({}); try again, or run convoy cancel first",
          job_number(job.id), planned.root, state.text);
    }
    throw InputError(
        "{} already has job {}, which is {}; see convoy status, or stop it with convoy cancel",
        planned.root, job_number(job.id), state.text);
  }
  for (const PlannedRun& run : planned.runs) {
    const Path folder = planned.root / run.point.name;
    if (const std::optional<std::string> holder = RunLock::find_holder(folder)) {
      throw InputError(
          "{} is in use by a live run ({}); stop it with convoy cancel, or choose another "
          "--run-dir",
          folder, *holder);
    }
  }
}

Submission submission_for(const SubmitPlan& planned, const ChainShape& shape) {
  SubmissionSettings settings{.scheduler = planned.site.scheduler,
                              .submit_command = planned.site.submit_command,
                              .dependency = planned.site.dependency,
                              .submits_inside = shape.submits_inside,
                              .largest_array = shape.array,
                              .max_running = planned.sweep.max_running,
                              .max_jobs = planned.site.max_jobs,
                              .node_memory = planned.forecast.request.node_memory,
                              .walltime = planned.forecast.request.walltime};
  for (const PlannedRun& run : planned.runs) settings.points.push_back(run.point.name);
  return {Submission::next_folder(planned.root), settings};
}

void warn_of_short_chain(const SubmitPlan& planned, const ChainShape& shape) {
  const int64_t each = planned.forecast.jobs;
  const bool is_short = shape.submits_inside
                            ? each > planned.site.max_jobs
                            : shape.jobs < each * ceil_div(std::ssize(planned.runs), shape.array);
  if (!is_short) return;
  log_warning(
      "the run may need more jobs than the site's successors, max_jobs or max_queued allow; if "
      "convoy status shows it paused, submit it again");
}

void mark_runs(const Submission& submission, RunState state, const std::string& error) {
  for (const std::string& point : submission.settings().points) {
    RunFolder folder(submission.run_folder(point));
    folder.claim();
    folder.set_state(state, error);
    folder.update_summary({.submission = std::optional(submission.folder().filename().string())});
  }
}

std::vector<std::string> queue_jobs(const Submission& submission, const ChainShape& shape) {
  mark_runs(submission, RunState::queued, "");
  std::vector<std::string> ids;
  try {
    // A short run can be over before the last spare job is in.
    while (std::ssize(ids) < shape.jobs && !submission.open_points().empty()) {
      ids.push_back(submission.queue(shape.array, ids.empty() ? "" : ids.back()));
    }
  } catch (const Error& error) {
    if (ids.empty()) {
      for (const std::string& point : submission.settings().points)
        submission.close(point, RunState::failed, error.what());
      mark_runs(submission, RunState::failed, error.what());
      throw;
    }
    log_warning("only {} of {} jobs were queued: {}", ids.size(), shape.jobs, error.what());
  }
  cancel_spare_tasks(submission);
  return ids;
}

SubmitResult submit_probe(const SubmitOptions& options, const SubmitPlan& planned) {
  ScriptSpec spec = planned.script_spec(ScriptSpec::Kind::probe);
  spec.folder = planned.folder_by_content("probe");
  const auto longest = static_cast<int64_t>(planned.site.max_walltime);
  if (!options.job.requests("walltime")) {
    spec.request.walltime = longest > 0 ? std::min(longest, probe_walltime) : probe_walltime;
  }
  if (!options.job.requests("memory")) {
    constexpr int64_t mib = 1 << 20;
    int64_t& memory = spec.request.node_memory;
    memory += doctor_bytes;  // Only the first rank does that.
    if (planned.site.node_memory > 0)
      memory = std::min(memory, planned.site.node_memory / mib * mib);
  }
  SubmitResult result{.run = planned.root, .request = spec.request};
  const std::string script = make_script(spec, planned.site);
  std::vector<std::string> command = planned.site.submit_command;
  command.push_back(spec.folder / "job.sh");
  if (options.dry_run) {
    result.dry_run = {{shell_line(command)}, script};
    return result;
  }
  require_matching_scheduler(planned.site);
  planned.write(spec.folder, script);
  result.jobs = {job_number(submit_job(command))};
  return result;
}

/// JOB1, JOB2 and so on stand for the ids that the scheduler would give.
std::vector<std::string> chain_commands(const Submission& submission, const ChainShape& shape) {
  const char* array = shape.array > 1 && submission.settings().scheduler != "slurm" ? "[]" : "";
  std::vector<std::string> lines;
  for (int64_t job = 0; job < shape.jobs; ++job) {
    const std::string after = job == 0 ? "" : fmt::format("JOB{}{}", job, array);
    lines.push_back(shell_line(submission.submit_command(shape.array, after)));
  }
  return lines;
}

Task require_task(const Submission& submission) {
  std::optional<Task> task = current_task();
  if (!task) throw InputError("this command runs only inside a job that convoy submit has queued");
  task->scheduler = submission.settings().scheduler;
  return *task;
}

}  // namespace

SubmitResult submit(const SubmitOptions& options) {
  SubmitPlan planned =
      make_submit_plan(options.job, options.probe ? Purpose::probe : Purpose::submit);
  if (options.probe) return submit_probe(options, planned);
  SubmitResult result{
      .run = planned.root, .request = planned.forecast.request, .forecast = planned.forecast};
  std::erase_if(planned.runs, [](const PlannedRun& run) { return run.is_finished; });
  if (planned.runs.empty()) return result;

  const ChainShape shape = shape_chain(planned.site, std::ssize(planned.runs),
                                       planned.forecast.jobs, planned.most_queued());
  warn_of_short_chain(planned, shape);
  result.points = planned.sweep.points.empty() ? 0 : std::ssize(planned.runs);
  result.submits_inside = shape.submits_inside;
  const Submission submission = submission_for(planned, shape);
  ScriptSpec spec = planned.script_spec(ScriptSpec::Kind::chain);
  spec.folder = submission.folder();
  const std::string script = make_script(spec, planned.site);
  if (options.dry_run) {
    result.dry_run = {chain_commands(submission, shape), script};
    return result;
  }
  require_matching_scheduler(planned.site);
  require_idle(planned);
  submission.create();
  planned.write(submission.folder(), script);
  for (const std::string& id : queue_jobs(submission, shape)) result.jobs.push_back(job_number(id));
  return result;
}

Tree to_tree(const SubmitResult& result) {
  const Tree tree = to_tree(result, Tree());
  return result.dry_run ? to_tree(*result.dry_run, tree) : tree;
}

std::optional<Path> begin_job(const Path& submission) {
  const Submission opened = Submission::open(submission);
  return begin_task(opened, require_task(opened));
}

void end_job(const Path& submission, int status) {
  const Submission opened = Submission::open(submission);
  end_task(opened, require_task(opened), status);
}

}  // namespace convoy
