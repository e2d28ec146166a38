#include "convoy/cluster/history.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/cluster/status.h"
#include "convoy/run_dir/folder.h"
#include "run_status.h"

namespace convoy {
namespace {

/// A start, a scheduler's task, or both.
struct Stint {
  Tree start = Tree::table();
  std::optional<Task> task;
  std::optional<int> status;
  int64_t first_step = 0;

  bool is_start_of(const Attempt& attempt, const std::string& submission) const {
    return task && task->name() == attempt.task.name() &&
           start.text_or("submission", "") == submission;
  }
};

/// Puts an attempt with its start, or else among those before `end`, and returns where.
size_t place_attempt(std::vector<Stint>& stints, size_t end, const Attempt& attempt,
                     const std::string& submission) {
  for (size_t i = end; i-- > 0;) {
    if (!stints[i].is_start_of(attempt, submission)) continue;
    stints[i].status = attempt.status;
    return i;
  }
  while (end > 0 && stints[end - 1].first_step > attempt.first_step) --end;
  stints.insert(stints.begin() + static_cast<int64_t>(end),
                {Tree::table(), attempt.task, attempt.status, attempt.first_step});
  return end;
}

/// From the newest, since a job that the scheduler requeued has several attempts under one name.
void add_attempts(std::vector<Stint>& stints, const std::vector<Submission>& submissions,
                  const std::string& point) {
  size_t end = stints.size();
  for (auto submission = submissions.rbegin(); submission != submissions.rend(); ++submission) {
    const Words& points = submission->settings().points;
    if (std::ranges::count(points, point) == 0) continue;
    const std::vector<Attempt> attempts = submission->attempts(point);
    for (auto attempt = attempts.rbegin(); attempt != attempts.rend(); ++attempt) {
      end = place_attempt(stints, end, *attempt, submission->folder().filename());
    }
  }
}

class Historian {
 public:
  Historian(const RunGroup& group, const SweepPoint& point, const Tree& status)
      : root_(group.root),
        status_(status),
        history_{group.folder_of(point), point.name, status.at("state").text()} {}

  RunHistory tell(const std::vector<Submission>& submissions) {
    std::vector<Stint> stints;
    for (const Tree& start : RunFolder(history_.folder).read_starts()) {
      stints.push_back({start, task_in(start), std::nullopt, start.at("first_step").integer()});
    }
    history_.unrecorded_starts =
        std::max<int64_t>(status_.integer_or("starts", 0) - std::ssize(stints), 0);
    add_attempts(stints, submissions, history_.point);
    for (const Stint& stint : stints) {
      Tree& row = history_.stints.emplace_back(stint.start);
      row.erase("format_version");
      row.set("job", stint.task ? Tree(stint.task->name()) : Tree());
      row.set("first_step", stint.first_step);
      if (stint.status) row.set("exit_status", *stint.status);
      row.set("outcome", outcome_of(stint, &stint == &stints.back()));
    }
    add_jobs_to_come();
    return history_;
  }

 private:
  bool is_in_phase(const Task& task, const char* phase) const {
    return std::ranges::any_of(status_.at("jobs").items(), [&](const Tree& job) {
      return job.at("id").text() == job_number(task.job) && job.at("phase").text() == phase;
    });
  }

  std::string outcome_of(const Stint& stint, bool is_last) const {
    const bool is_recorded = !stint.start.keys().empty();
    if (is_last && !stint.status) {
      const bool is_unfinished = stint.start.text_or("state", "running") == "running";
      if (is_unfinished && history_.state == "running") return "it is running";
      if (!is_recorded && stint.task && is_in_phase(*stint.task, "running"))
        return "it is starting";
    }
    Evidence evidence{.summary = stint.start, .status = stint.status};
    if (!is_recorded) {
      if (stint.status == static_cast<int>(ExitStatus::done)) return "it finished";
      if (stint.status == static_cast<int>(ExitStatus::paused))
        return "it paused with a checkpoint";
      // It may well have trained.
      if (history_.unrecorded_starts > 0) evidence.summary.set("state", "running");
    }
    if (stint.task) evidence.log = end_of_logs(root_, *stint.task);
    return explain_ending(evidence).why;
  }

  /// Also a job that died before its script began, of which only the scheduler knows.
  void add_jobs_to_come() {
    const auto add = [&](const std::string& job, const std::string& outcome) {
      const auto is_it = [&](const Tree& row) {
        return job_number(row.text_or("job", "")) == job_number(job);
      };
      if (std::ranges::any_of(history_.stints, is_it)) return;
      history_.stints.push_back(Tree::table({{"job", job}, {"outcome", outcome}}));
    };
    if (const Tree& last = status_.get("last_job"); last.has("id")) {
      add(last.at("id").text(), last.at("why").text());
    }
    // A sweep's further jobs are for its other points.
    if (history_.state == "done" || history_.state == "failed") return;
    for (const Tree& job : status_.at("jobs").items()) {
      const bool is_known = job.at("phase").text() != "unknown";
      add(job.at("id").text(), cat(is_known ? "it is " : "it could not be looked up: ",
                                   job.at("scheduler_state").text()));
    }
  }

  Path root_;
  const Tree& status_;
  RunHistory history_;
};

}  // namespace

std::vector<RunHistory> find_histories(const Path& folder) {
  const RunGroup group = find_group(folder);
  const std::vector<Tree> statuses = statuses_of(group);
  const std::vector<Submission> submissions = Submission::all(group.root);
  std::vector<RunHistory> histories;
  for (size_t i = 0; i < statuses.size(); ++i) {
    histories.push_back(Historian(group, group.points[i], statuses[i]).tell(submissions));
  }
  return histories;
}

}  // namespace convoy
