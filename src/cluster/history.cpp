#include "convoy/cluster/history.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/cluster/status.h"
#include "convoy/run_dir/folder.h"
#include "run_status.h"

namespace convoy {
namespace {

/// A start, a scheduler's task, or both.
struct Attempt {
  Tree start = Tree::table();
  std::optional<Task> task;
  std::optional<int> status;
  int64_t first_step = 0;

  bool is_start_of(const AttemptRecord& record, const std::string& submission) const {
    return task && task->name() == record.task.name() &&
           start.text_or("submission", "") == submission;
  }
};

/// Puts an attempt with its start, or else among those before `end`, and returns where.
size_t place_record(std::vector<Attempt>& attempts, size_t end, const AttemptRecord& record,
                    const std::string& submission) {
  for (size_t i = end; i-- > 0;) {
    if (!attempts[i].is_start_of(record, submission)) continue;
    attempts[i].status = record.status;
    return i;
  }
  while (end > 0 && attempts[end - 1].first_step > record.first_step) --end;
  attempts.insert(attempts.begin() + static_cast<int64_t>(end),
                  {Tree::table(), record.task, record.status, record.first_step});
  return end;
}

/// From the newest, since a job that the scheduler requeued has several attempts under one name.
void add_records(std::vector<Attempt>& attempts, const std::vector<Submission>& submissions,
                 const std::string& point) {
  size_t end = attempts.size();
  for (auto submission = submissions.rbegin(); submission != submissions.rend(); ++submission) {
    const std::vector<std::string>& points = submission->settings().points;
    if (std::ranges::count(points, point) == 0) continue;
    const std::vector<AttemptRecord> records = submission->attempts(point);
    for (auto record = records.rbegin(); record != records.rend(); ++record) {
      end = place_record(attempts, end, *record, submission->folder().filename());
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
    std::vector<Attempt> attempts;
    for (const Tree& start : RunFolder(history_.folder).read_starts()) {
      attempts.push_back({start, task_in(start), std::nullopt, start.at("first_step").integer()});
    }
    history_.unrecorded_starts =
        std::max<int64_t>(status_.integer_or("starts", 0) - std::ssize(attempts), 0);
    add_records(attempts, submissions, history_.point);
    for (const Attempt& attempt : attempts) {
      Tree& row = history_.attempts.emplace_back(attempt.start);
      row.erase("format_version");
      row.set("job", attempt.task ? Tree(attempt.task->name()) : Tree());
      row.set("first_step", attempt.first_step);
      if (attempt.status) row.set("exit_status", *attempt.status);
      row.set("outcome", outcome_of(attempt, &attempt == &attempts.back()));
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

  std::string outcome_of(const Attempt& attempt, bool is_last) const {
    const bool is_recorded = !attempt.start.keys().empty();
    if (is_last && !attempt.status) {
      const bool is_unfinished = attempt.start.text_or("state", "running") == "running";
      if (is_unfinished && history_.state == "running") return "it is running";
      if (!is_recorded && attempt.task && is_in_phase(*attempt.task, "running"))
        return "it is starting";
    }
    Evidence evidence{.summary = attempt.start, .status = attempt.status};
    if (!is_recorded) {
      if (attempt.status == static_cast<int>(ExitStatus::done)) return "it finished";
      if (attempt.status == static_cast<int>(ExitStatus::paused))
        return "it paused with a checkpoint";
      // It may well have trained.
      if (history_.unrecorded_starts > 0) evidence.summary.set("state", "running");
    }
    if (attempt.task) evidence.log = end_of_logs(root_, *attempt.task);
    return explain_ending(evidence).why;
  }

  /// Also a job that died before its script began, of which only the scheduler knows.
  void add_jobs_to_come() {
    const auto add = [&](const std::string& job, const std::string& outcome) {
      const auto is_it = [&](const Tree& row) {
        return job_number(row.text_or("job", "")) == job_number(job);
      };
      if (std::ranges::any_of(history_.attempts, is_it)) return;
      history_.attempts.push_back(Tree::table({{"job", job}, {"outcome", outcome}}));
    };
    if (const Tree& last = status_.get("last_job"); last.has("id")) {
      add(last.at("id").text(), last.at("why").text());
    }
    // A sweep's further jobs are for its other points.
    if (history_.state == "done" || history_.state == "failed") return;
    for (const Tree& job : status_.at("jobs").items()) {
      const bool is_known = job.at("phase").text() != "unknown";
      add(job.at("id").text(),
          fmt::format("{}{}", is_known ? "it is " : "it could not be looked up: ",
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
