#include <algorithm>

#include "commands.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/cluster/chain.h"
#include "convoy/run_dir/folder.h"
#include "convoy/session/submit_plan.h"
#include "job_flags.h"

namespace convoy::cli {
namespace {

constexpr int64_t probe_walltime = 600;

/// doctor loads CUDA's libraries to name their versions, also where the job needs none of them.
constexpr int64_t doctor_bytes = int64_t{1} << 30;

void require_idle(const SubmitPlan& order) {
  const std::optional<Submission> last = Submission::latest(order.root);
  for (const QueuedJob& job : last ? last->recent_jobs() : std::vector<QueuedJob>()) {
    const JobState state = query_job({last->settings().scheduler, job.id});
    if (state.phase == JobPhase::ended || last->open_points().empty()) continue;
    if (!state.is_live()) {
      throw Error(
          "cannot tell whether job {} of {} has ended ({}); try again, or run convoy cancel first",
          job_number(job.id), order.root, state.text);
    }
    throw InputError(
        "{} already has job {}, which is {}; see convoy status, or stop it with convoy cancel",
        order.root, job_number(job.id), state.text);
  }
  for (const PlannedRun& run : order.runs) {
    const Path folder = order.root / run.point.name;
    if (const std::optional<std::string> holder = RunLock::find_holder(folder)) {
      throw InputError(
          "{} is in use by a live run ({}); stop it with convoy cancel, or choose another "
          "--run-dir",
          folder, *holder);
    }
  }
}

Submission submission_for(const SubmitPlan& order, const ChainShape& shape) {
  SubmissionSettings settings{.scheduler = order.site.scheduler,
                              .submit_command = order.site.submit_command,
                              .dependency = order.site.dependency,
                              .submits_inside = shape.submits_inside,
                              .largest_array = shape.array,
                              .max_running = order.sweep.max_running,
                              .max_jobs = order.site.max_jobs,
                              .node_memory = order.forecast.request.node_memory,
                              .walltime = order.forecast.request.walltime};
  for (const PlannedRun& run : order.runs) settings.points.push_back(run.point.name);
  return {Submission::next_folder(order.root), settings};
}

void warn_of_short_chain(const SubmitPlan& order, const ChainShape& shape) {
  const int64_t each = order.forecast.jobs;
  const bool is_short = shape.submits_inside
                            ? each > order.site.max_jobs
                            : shape.jobs < each * ceil_div(std::ssize(order.runs), shape.array);
  if (!is_short) return;
  log_warning(
      "successors, max_jobs or max_queued allow fewer jobs than this may need; if convoy"
      " status shows it paused, submit it again");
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

void show_commands(const Arguments& arguments, Tree result,
                   const std::vector<std::vector<std::string>>& commands,
                   const std::string& script) {
  std::vector<std::string> lines;
  for (const std::vector<std::string>& command : commands) lines.push_back(shell_line(command));
  result.set("commands", Tree::list_of(lines));
  result.set("script", script);
  arguments.print(
      result,
      fmt::format("{}\n"
                  "# Nothing was written or queued. With that as job.sh, submit would run:\n"
                  "{}\n",
                  script, join(lines, "\n")));
}

Tree result_for(const SubmitPlan& order, const Request& request) {
  return Tree::table(
      {{"run", order.root.string()}, {"request", request_tree(request)}, {"jobs", Tree::list()}});
}

void submit_probe(const Arguments& arguments, const SubmitPlan& order) {
  ScriptSpec spec = order.script_spec(ScriptSpec::Kind::probe);
  spec.folder = order.folder_by_content("probe");
  const auto longest = static_cast<int64_t>(order.site.max_walltime);
  if (!arguments.has("walltime")) {
    spec.request.walltime = longest > 0 ? std::min(longest, probe_walltime) : probe_walltime;
  }
  if (!arguments.has("memory")) {
    constexpr int64_t mib = 1 << 20;
    int64_t& memory = spec.request.node_memory;
    memory += doctor_bytes;  // Only the first rank does that.
    if (order.site.node_memory > 0) memory = std::min(memory, order.site.node_memory / mib * mib);
  }
  const std::string script = make_script(spec, order.site);
  std::vector<std::string> command = order.site.submit_command;
  command.push_back(spec.folder / "job.sh");
  Tree result = result_for(order, spec.request);
  if (arguments.has("dry-run")) return show_commands(arguments, result, {command}, script);
  require_matching_scheduler(order.site);
  order.write(spec.folder, script);
  const std::string id = job_number(submit_job(command));
  result.set("jobs", Tree::list_of(std::vector<std::string>{id}));
  arguments.print(
      result,
      fmt::format("queued the probe as job {}: {}\n"
                  "Its log will be {}. Once it has run, convoy plan uses its timings.\n",
                  id, describe_request(spec.request), log_folder(order.root) / (id + ".log")));
}

std::string format_submitted(const SubmitPlan& order, const ChainShape& shape,
                             const std::vector<std::string>& ids) {
  const char* more = shape.submits_inside
                         ? "; each job queues the next while work is left"
                         : (ids.size() > 1 ? "; those not needed are cancelled" : "");
  return fmt::format(
      "queued {}{}{}{}\nrequest: {}\ntime: {}, {}\nfollow it with: {}\n",
      order.sweep.points.empty() ? ""
                                 : fmt::format("{} as ", count_of(std::ssize(order.runs), "point")),
      ids.size() > 1 ? "jobs " : "job ", join(ids), more, describe_request(order.forecast.request),
      format_seconds(order.forecast.seconds), describe_basis(order.forecast),
      shell_line({"convoy", "status", order.root}));
}

void run_submit(const Arguments& arguments) {
  SubmitPlan order = make_submit_plan(read_job_options(arguments),
                                      arguments.has("probe") ? Purpose::probe : Purpose::submit);
  if (arguments.has("probe")) return submit_probe(arguments, order);
  Tree result = result_for(order, order.forecast.request);
  std::erase_if(order.runs, [](const PlannedRun& run) { return run.is_finished; });
  if (order.runs.empty())
    return arguments.print(result, fmt::format("{} is done; nothing was queued\n", order.root));

  const ChainShape shape =
      shape_chain(order.site, std::ssize(order.runs), order.forecast.jobs, order.most_queued());
  warn_of_short_chain(order, shape);
  const Submission submission = submission_for(order, shape);
  ScriptSpec spec = order.script_spec(ScriptSpec::Kind::chain);
  spec.folder = submission.folder();
  const std::string script = make_script(spec, order.site);
  if (arguments.has("dry-run")) {
    std::vector<std::vector<std::string>> commands{submission.submit_command(shape.array, "")};
    for (int64_t job = 1; job < shape.jobs; ++job) {
      commands.push_back(submission.submit_command(
          shape.array,
          fmt::format("JOB{}{}", job,
                      shape.array > 1 && order.site.scheduler != "slurm" ? "[]" : "")));
    }
    return show_commands(arguments, result, commands, script);
  }
  require_matching_scheduler(order.site);
  require_idle(order);
  submission.create();
  order.write(submission.folder(), script);
  std::vector<std::string> ids = queue_jobs(submission, shape);
  std::ranges::transform(ids, ids.begin(), job_number);
  result.set("jobs", Tree::list_of(ids));
  arguments.print(result, format_submitted(order, shape, ids));
}

}  // namespace

Command submit_command() {
  return {.name = "submit",
          .operand = "JOB",
          .summary = "Plan a job, and queue it with the successors that it needs",
          .example = "convoy submit jobs/cifar10.toml --site slurm --device cuda --ranks 4",
          .options = job_flags({run_dir_flag(),
                                {"dry-run", "", "show the script and the commands, and do nothing"},
                                {"probe", "", "queue a few minutes of doctor and bench instead"}}),
          .run = run_submit};
}

}  // namespace convoy::cli
