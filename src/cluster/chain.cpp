#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/cluster/submission.h"
#include "convoy/run_dir/folder.h"

namespace convoy {
namespace {

/// For a crash or two, and for estimates that were too low.
constexpr int64_t spare_jobs = 2;

bool is_status(const AttemptRecord& attempt, ExitStatus status) {
  return attempt.status == static_cast<int>(status);
}

/// Why no job is to follow an attempt that is over. Nothing if one is.
std::optional<Closure> judge(const Submission& submission, const RunFolder& run,
                             const AttemptRecord& attempt) {
  const RunSummary summary = run.read_summary();
  const std::string job = fmt::format("job {}", attempt.task.name());
  if (summary.state == RunState::done || summary.state == RunState::cancelled)
    return Closure{*summary.state};
  if (summary.diverged || is_status(attempt, ExitStatus::bad_input) ||
      is_status(attempt, ExitStatus::does_not_fit)) {
    return Closure{RunState::failed,
                   fmt::format("{} failed in a way that another job would repeat", job)};
  }
  if (run.newest_step() == attempt.first_step) {
    return Closure{RunState::failed,
                   fmt::format("{} ended without a new checkpoint, so no job follows it", job)};
  }
  if (attempt.number >= submission.settings().max_jobs) {
    return Closure{RunState::paused,
                   fmt::format("it has used all the jobs that the site's max_jobs = {} allows",
                               attempt.number)};
  }
  return std::nullopt;
}

/// Returns whether it closed the point.
bool close_if_over(const Submission& submission, const std::string& point,
                   const AttemptRecord& attempt, const Task& closer) {
  const RunFolder run(submission.run_folder(point));
  const std::optional<Closure> verdict = judge(submission, run, attempt);
  if (!verdict) return false;
  submission.close(point, verdict->state, verdict->reason, closer.job);
  if (!verdict->reason.empty()) log_warning(verdict->reason);
  if (run.read_summary().state != verdict->state) {
    settle_run(run.path(), attempt.task.name(), verdict->state,
               verdict->state == RunState::failed ? verdict->reason : "");
  }
  return true;
}

/// At the start, since a job that is killed can queue nothing.
void queue_successor(const Submission& submission, const Task& task) {
  const int64_t open = std::ssize(submission.open_points());
  const SubmissionSettings& settings = submission.settings();
  // Jobs that train nothing count against no point's cap, and must not go on for ever.
  const bool is_runaway =
      std::ssize(submission.jobs()) > settings.max_jobs * std::ssize(settings.points);
  if (!settings.submits_inside || open == 0 || is_runaway) return;
  try {
    const std::string id = submission.queue(std::min(open, settings.largest_array), task.job);
    log_info("queued job {} to follow this one", job_number(id));
  } catch (const Error& error) {
    log_warning("no job will follow this one: {}", error.what());
    submission.note_submit_failure(error.what());
  }
}

/// The point that this task is to train, once the point's last attempt has been judged.
std::optional<std::string> take_point(const Submission& submission, const Task& task) {
  const std::vector<std::string> points = submission.open_points(task.job);
  const int position = std::max(task.index, 1);
  if (position > std::ssize(points)) return std::nullopt;
  const std::string& point = points[position - 1];
  if (submission.closure(point)) return std::nullopt;
  const RunFolder run(submission.run_folder(point));
  const std::vector<AttemptRecord> earlier = submission.attempts(point);
  if (!earlier.empty()) {
    const AttemptRecord& last = earlier.back();
    // A job that the scheduler starts again, after preempting it say, is not at fault.
    const bool is_requeued = last.task.name() == task.name();
    // Deleting a waiting job releases the next one early.
    if (!is_requeued && !last.status && query_job(last.task).is_working()) return std::nullopt;
    RunLock::evict(run.path(), last.task.name());
    if (!is_requeued && close_if_over(submission, point, last, task)) return std::nullopt;
  }
  submission.record(point, {task, std::ssize(earlier) + 1, run.newest_step()});
  return point;
}

std::pair<std::string, AttemptRecord> find_attempt(const Submission& submission, const Task& task) {
  for (const std::string& point : submission.settings().points) {
    const std::vector<AttemptRecord> attempts = submission.attempts(point);
    if (!attempts.empty() && attempts.back().task.name() == task.name())
      return {point, attempts.back()};
  }
  throw Error("{1} has no record that job {0} is training a run", task.name(), submission.folder());
}

}  // namespace

ChainShape shape_chain(const Site& site, int64_t points, int64_t jobs_each, int64_t max_queued) {
  const int64_t room = max_queued > 0 ? max_queued : std::numeric_limits<int64_t>::max();
  const bool is_chained = site.successors != "none" && room > 1;
  if (is_chained && site.successors == "inside") {
    return {.array = std::min(points, room / 2), .submits_inside = true};
  }
  const int64_t each = is_chained ? std::min<int64_t>(jobs_each + spare_jobs, site.max_jobs) : 1;
  // Where the room is short it goes to finishing some points, and not to starting all.
  const int64_t array = std::clamp<int64_t>(room / std::min(jobs_each, each), 1, points);
  return {.array = array, .jobs = std::min(each, room / array)};
}

std::optional<Path> begin_task(const Submission& submission, const Task& task) {
  const bool is_first = submission.note_begun(task.job);
  const std::optional<std::string> point = take_point(submission, task);
  if (is_first) queue_successor(submission, task);
  // After the queueing, so that a cancellation in between misses nothing.
  if (is_first || !point) cancel_spare_tasks(submission);
  if (!point) return std::nullopt;
  return submission.run_folder(*point);
}

void end_task(const Submission& submission, const Task& task, int status) {
  auto [point, attempt] = find_attempt(submission, task);
  attempt.status = status;
  submission.record(point, attempt);
  if (submission.closure(point) || close_if_over(submission, point, attempt, task)) {
    return cancel_spare_tasks(submission);
  }
  const RunFolder run(submission.run_folder(point));
  if (run.read_summary().state != RunState::paused && !submission.jobs_not_begun().empty()) {
    settle_run(run.path(), task.name(), RunState::queued);
  }
}

void cancel_spare_tasks(const Submission& submission) {
  const int64_t open = std::ssize(submission.open_points());
  const std::vector<QueuedJob> waiting = submission.jobs_not_begun();
  // From the last, since cancelling a job releases the one after it.
  for (auto job = waiting.rbegin(); job != waiting.rend(); ++job) {
    if (open >= job->size) continue;
    // Torque miscounts deleted elements, and then releases the next array too soon.
    if (open > 0 && submission.settings().scheduler == "torque") continue;
    // Each point that closes takes one element off the end.
    const Task spare{submission.settings().scheduler, job->id,
                     open > 0 ? static_cast<int>(open) + 1 : 0};
    if (const std::string failure = cancel_job(spare); !failure.empty()) {
      log_warning("{}; it will find nothing to do, and end at once", failure);
    }
  }
}

void settle_run(const Path& run, const std::string& task, RunState state,
                const std::string& error) {
  RunLock::evict(run, task);
  if (RunLock::find_holder(run)) return;  // Someone else's run is live there.
  RunFolder folder(run);
  folder.claim();
  folder.set_state(state, error);
}

}  // namespace convoy
