#include "convoy/cluster/status.h"

#include <algorithm>
#include <array>

#include "convoy/base/error.h"
#include "convoy/run_dir/folder.h"
#include "run_status.h"

namespace convoy {
namespace {

using JobPhase = JobState::Phase;

/// Asks the scheduler about each job once.
class JobStates {
 public:
  const JobState& of(const Task& task) {
    const auto known = states_.find(task.name());
    return known != states_.end() ? known->second : states_[task.name()] = query_job(task);
  }

 private:
  std::map<std::string, JobState> states_;
};

Tree describe_job(const Task& task, const JobState& state) {
  constexpr std::array names{"waiting", "running", "ended", "unknown"};
  return Tree::table({{"id", task.name()},
                      {"phase", names.at(static_cast<size_t>(state.phase))},
                      {"scheduler_state", state.text}});
}

class RunStatus {
 public:
  RunStatus(const RunGroup& group, const SweepPoint& point, JobStates& states)
      : group_(group),
        folder_(group.folder_of(point)),
        summary_(folder_.read_summary()),
        holder_(RunLock::find_holder(folder_.path())),
        states_(states) {
    const std::optional<Task> last = task_in(summary_);
    // A run that was started by hand since its submission is no longer that submission's.
    if (group.is_submitted(point) && summary_.text_or("submission", "") == submission_name()) {
      attempts_ = group.submission->attempts(point.name);
      closure_ = group.submission->closure(point.name);
      is_submitted_ = true;
      for (const QueuedJob& job : group.submission->recent_jobs()) {
        jobs_.push_back({group.submission->settings().scheduler, job.id});
      }
    } else if (last) {
      attempts_.push_back({*last});
      jobs_.push_back(*last);
    }
  }

  Tree describe() {
    const std::string state = find_state();
    Tree status = Tree::table({{"run", folder_.path().string()}, {"state", state}});
    for (const char* key : {"step", "reached_step", "total_steps", "seconds_left", "device", "gpu",
                            "ranks", "threads", "samples_per_second", "data_wait_share",
                            "planned_host_bytes", "peak_rss_bytes", "starts", "eval", "test",
                            "best", "best_eval", "eval_is_test", "weights_hash"}) {
      if (summary_.has(key)) status.set(key, summary_.at(key));
    }
    if (holder_) status.set("process", *holder_);
    if (is_submitted_) {
      status.set("requested_node_bytes", group_.submission->settings().node_memory);
      status.set("walltime_seconds", group_.submission->settings().walltime);
    }
    std::vector<std::string> advice;
    Tree& jobs = status.set("jobs", Tree::list());
    for (const Task& job : jobs_) {
      const JobState& found = states_.of(job);
      const bool matters = found.is_live() || (found.phase == JobPhase::unknown && state != "done");
      if (matters) jobs.push(describe_job(job, found));
      if (found.is_stuck()) {
        advice.push_back(
            fmt::format("job {} asks for more than the site allows, and will never start; cancel "
                        "it, and put the limits in a profile with convoy site",
                        job.name()));
      }
    }
    if (const Tree last = describe_last_job(advice); last.has("why")) status.set("last_job", last);
    advise(state, advice);
    status.set("advice", Tree::list_of(advice));
    return status;
  }

 private:
  std::string submission_name() const { return group_.submission->folder().filename(); }

  /// Where the scheduler does not answer, a job is taken to be still there.
  bool may_live(const Task& task) { return states_.of(task).phase != JobPhase::ended; }

  bool has_job_to_come() {
    return !closure_ && std::ranges::any_of(jobs_, [&](const Task& job) { return may_live(job); });
  }

  std::string find_state() {
    std::string written = summary_.text_or("state", "queued");
    if (written == "done" || written == "cancelled") return written;
    if (holder_) return "running";
    if (is_submitted_ && has_job_to_come()) return "queued";
    if (written == "running") return "failed";
    if (written != "queued" || !is_submitted_) return written;
    // The jobs are gone. Either they died before training, or the queue had no room for this point.
    const bool was_left_out = attempts_.empty() &&
                              group_.submission->settings().points.size() > 1 &&
                              group_.submission->jobs_not_begun().size() < jobs_.size();
    return was_left_out ? "paused" : "failed";
  }

  std::optional<AttemptRecord> last_ended_attempt() {
    for (auto attempt = attempts_.rbegin(); attempt != attempts_.rend(); ++attempt) {
      const bool is_newest = attempt == attempts_.rbegin();
      const bool is_over = is_submitted_ ? attempt->status || !may_live(attempt->task) : !holder_;
      if (!is_newest || is_over) return *attempt;
    }
    const bool never_began = is_submitted_ && attempts_.empty() && !closure_ && !jobs_.empty() &&
                             !group_.submission->has_begun(jobs_[0].job) && !may_live(jobs_[0]);
    if (!never_began) return std::nullopt;
    const bool is_array = group_.submission->jobs()[0].size > 1;
    return AttemptRecord{{jobs_[0].scheduler, jobs_[0].job, is_array ? 1 : 0}};
  }

  Tree describe_last_job(std::vector<std::string>& advice) {
    Tree last = Tree::table();
    Evidence evidence{.summary = summary_};
    if (const std::optional<AttemptRecord> attempt = last_ended_attempt()) {
      evidence = gather_evidence(*attempt, last);
    } else if (holder_ || !jobs_.empty() || summary_.integer_or("starts", 0) == 0) {
      return last;
    }
    const Ending ending = explain_ending(evidence);
    last.set("why", ending.why);
    if (!ending.fix.empty()) advice.push_back(ending.fix);
    return last;
  }

  Evidence gather_evidence(const AttemptRecord& attempt, Tree& last) {
    const std::optional<Task> writer = task_in(summary_);
    const bool wrote = writer && writer->name() == attempt.task.name();
    Evidence evidence{.summary = wrote ? summary_ : Tree::table(), .status = attempt.status};
    last.set("id", attempt.task.name());
    if (attempt.status) last.set("exit_status", *attempt.status);
    if (attempt.status == static_cast<int>(ExitStatus::paused) && !wrote) {
      evidence.summary.set("pause_reason", "deadline");
    }
    if (!attempt.status) evidence.scheduler_state = states_.of(attempt.task).text;
    if (const std::vector<Path> logs = logs_of(group_.root, attempt.task); !logs.empty()) {
      last.set("log", logs[0].string());
    }
    evidence.log = end_of_logs(group_.root, attempt.task);
    return evidence;
  }

  void advise(const std::string& state, std::vector<std::string>& advice) const {
    if (summary_.keys().empty()) {
      advice.emplace_back(
          "its script has not started; only the scheduler knows if it was submitted");
    }
    if (closure_ && !closure_->reason.empty()) advice.push_back(closure_->reason);
    const bool is_stalled = state == "paused" || state == "failed" || state == "cancelled";
    if (is_submitted_ && state != "done" && !group_.submission->submit_failure().empty()) {
      advice.push_back(
          fmt::format("a job could not queue its successor ({}); set successors = \"advance\" in "
                      "the site profile",
                      group_.submission->submit_failure()));
    }
    if (is_stalled && summary_.integer_or("reached_step", 0) > summary_.integer_or("step", 0) &&
        !summary_.has("diverged")) {
      advice.emplace_back("a shorter train.checkpoint_every would lose less work");
    }
    if (is_stalled && !summary_.has("diverged")) {
      advice.push_back(fmt::format("{} it again to go on from step {}",
                                   is_submitted_ ? "submit" : "start",
                                   summary_.integer_or("step", 0)));
    }
    if (summary_.real_or("data_wait_share", 0) > 0.2) {
      advice.emplace_back("it waits for data; put the dataset on a faster disk, or the node's own");
    }
  }

  const RunGroup& group_;
  RunFolder folder_;
  Tree summary_;
  std::optional<std::string> holder_;
  JobStates& states_;
  bool is_submitted_ = false;
  std::vector<Task> jobs_;
  std::vector<AttemptRecord> attempts_;
  std::optional<Closure> closure_;
};

}  // namespace

std::optional<Task> task_in(const Tree& summary) {
  const Tree& job = summary.get("job");
  if (!job.has("id")) return std::nullopt;
  return Task{job.at("scheduler").text(), job.at("id").text(),
              static_cast<int>(job.at("index").integer())};
}

bool RunGroup::is_submitted(const SweepPoint& point) const {
  return submission && std::ranges::count(submission->settings().points, point.name) > 0;
}

RunGroup find_group(const Path& folder) {
  if (is_sweep_folder(folder))
    return {folder, read_sweep(folder), true, Submission::latest(folder)};
  if (!std::filesystem::exists(folder / "summary.json") &&
      !std::filesystem::exists(folder / "cluster")) {
    throw InputError("{} holds no run; give a run folder, such as runs/fashion", folder);
  }
  const Path whole = std::filesystem::canonical(folder);
  const Path parent = whole.parent_path();
  for (const SweepPoint& point :
       is_sweep_folder(parent) ? read_sweep(parent) : std::vector<SweepPoint>()) {
    if (point.name == whole.filename()) return {parent, {point}, false, Submission::latest(parent)};
  }
  return {folder, {SweepPoint()}, false, Submission::latest(folder)};
}

std::vector<Tree> statuses_of(const RunGroup& group) {
  JobStates states;
  std::vector<Tree> runs;
  for (const SweepPoint& point : group.points) {
    Tree& status = runs.emplace_back(RunStatus(group, point, states).describe());
    if (point.name.empty()) continue;
    status.set("point", point.name);
    status.set("values", point.values);
  }
  return runs;
}

Tree find_status(const Path& folder) {
  const RunGroup group = find_group(folder);
  std::vector<Tree> runs = statuses_of(group);
  if (!group.is_sweep) return runs[0];
  Tree status = Tree::table({{"run", folder.string()}});
  status.merge(sweep_status(std::move(runs)));
  return status;
}

}  // namespace convoy
