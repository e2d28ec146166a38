#include "convoy/cluster/status.h"

#include <algorithm>
#include <map>

#include "convoy/base/text.h"
#include "convoy/cluster/data_advice.h"
#include "group_facts.h"

namespace convoy {
namespace {

/// The sweep's own list has them all. Each point's would make the output grow with the square.
constexpr size_t most_jobs_of_a_point = 5;

/// The jobs that are live, and if `unknown_matters` also those that could not be looked up.
std::vector<JobStatus> list_live_jobs(const GroupFacts& group, const std::vector<Task>& jobs,
                                      bool unknown_matters) {
  std::vector<JobStatus> listed;
  for (const Task& job : jobs) {
    const JobState state = group.state_of(job);
    if (state.is_live() || (state.phase == JobPhase::unknown && unknown_matters))
      listed.push_back({job.name(), state.phase, state.text});
  }
  return listed;
}

/// Jobs that are in the same trouble share a line.
std::vector<std::string> advise_on_jobs(const std::vector<JobStatus>& jobs) {
  std::map<std::string, std::vector<std::string>> troubled;
  for (const JobStatus& job : jobs) {
    const std::string advice = advice_on_job({job.phase, job.scheduler_state});
    if (!advice.empty()) troubled[advice].push_back(job.id);
  }
  return transformed(troubled, [](const auto& entry) {
    const auto& [advice, ids] = entry;
    return ids.size() == 1
               ? fmt::format("job {} {}", ids[0], advice)
               : fmt::format("job {}, like {} more, {}", ids[0], ids.size() - 1, advice);
  });
}

/// Works out where one run stands.
class StatusFinder {
 public:
  StatusFinder(const GroupFacts& group, const RunFacts& facts, const JobLogs& logs)
      : group_(group), facts_(facts), summary_(facts.summary), chain_(facts.chain), logs_(logs) {}

  /// Leaves out the run's jobs.
  RunStatus find() {
    RunStatus status{.run = facts_.run, .summary = summary_};
    if (is_live(facts_.holder)) status.process = facts_.holder->name;
    const std::optional<RunState> live = live_state();
    status.last_job = describe_last_job(live.has_value());
    status.state = live ? *live : idle_state();
    advise(status.state);
    status.advice = advice_;
    return status;
  }

  /// That part of find()'s advice which names nothing of this run alone.
  const std::vector<std::string>& general_advice() const { return general_advice_; }

 private:
  RunState written_state() const { return summary_.state.value_or(RunState::queued); }
  bool has_job_to_come() const {
    return chain_ != nullptr && !facts_.closure && chain_->has_job_to_come;
  }

  /// Returns nothing unless a process is at work on the run, or suspended in the middle of it.
  std::optional<RunState> live_state() const {
    if (facts_.is_over_for_good()) return std::nullopt;
    const bool has_open_attempt = !facts_.attempts.empty() && !facts_.attempts.back().status;
    const Task* task = has_open_attempt ? &facts_.attempts.back().task : nullptr;
    const JobState job = task != nullptr ? group_.state_of(*task) : JobState();
    if (is_live(facts_.holder)) {
      const bool is_suspended = facts_.holder->state == LockHolder::State::suspended ||
                                (job.is_suspended() && task->name() == facts_.holder->job);
      return is_suspended ? RunState::suspended : RunState::running;
    }
    // A submitted script records when its launcher ends, so until then its lock is merely unseen.
    if (chain_ == nullptr || !job.is_working()) return std::nullopt;
    if (job.is_suspended()) return RunState::suspended;
    return written_state() == RunState::running ? std::optional(RunState::running) : std::nullopt;
  }

  RunState idle_state() const {
    const RunState written = written_state();
    if (facts_.is_over_for_good()) return written;
    if (has_job_to_come()) return RunState::queued;
    if (written == RunState::running || has_failed_to_begin_) return RunState::failed;
    if (written != RunState::queued || chain_ == nullptr) return written;
    // The jobs are gone. Either they died before training, or the queue had no room for this point.
    const bool was_left_out =
        facts_.attempts.empty() && chain_->is_shared && (chain_->has_begun || chain_->jobs.empty());
    return was_left_out ? RunState::paused : RunState::failed;
  }

  /// A job that waits after an attempt was put back in the queue. That explains the attempt's end,
  /// unless it had failed by itself.
  std::string scheduler_word_on(const AttemptRecord& attempt) const {
    const JobState state = group_.state_of(attempt.task);
    if (state.phase == JobPhase::ended) return state.text;
    const bool has_failed = attempt.ending && attempt.ending->kind == EndingKind::crashed;
    return state.phase == JobPhase::waiting && !has_failed ? "REQUEUED" : "";
  }

  /// A job that was to go on with the run and ended before it took a point, if it left a trace or
  /// nothing else has happened.
  std::optional<Task> stillborn_job() const {
    if (const std::optional<Task>& job = facts_.unrecorded_job; job && !facts_.is_over_for_good())
      return group_.state_of(*job).phase == JobPhase::ended ? job : std::nullopt;
    if (chain_ == nullptr || !chain_->stillborn || facts_.closure || facts_.is_over_for_good())
      return std::nullopt;
    const Task& task = *chain_->stillborn;
    if (facts_.attempts.empty() && !chain_->has_begun) return task;
    const bool has_trace = !logs_.files_of(task).empty() || !group_.state_of(task).text.empty();
    return has_trace && !chain_->has_job_to_come ? std::optional(task) : std::nullopt;
  }

  const AttemptRecord* last_ended_attempt(bool is_training) const {
    const std::vector<AttemptRecord>& attempts = facts_.attempts;
    if (attempts.empty()) return nullptr;
    const AttemptRecord& newest = attempts.back();
    const JobPhase phase = group_.state_of(newest.task).phase;
    const bool has_left = chain_ == nullptr || facts_.is_over_for_good() ||
                          phase == JobPhase::ended || phase == JobPhase::waiting;
    if (newest.status || newest.ending || (has_left && !is_training)) return &newest;
    return attempts.size() > 1 ? &attempts[attempts.size() - 2] : nullptr;
  }

  std::optional<LastJob> describe_last_job(bool is_training) {
    if (const std::optional<Task> task = is_training ? std::nullopt : stillborn_job()) {
      const auto [last, kind] = explain({*task}, true);
      has_failed_to_begin_ = kind == EndingKind::crashed || kind == EndingKind::out_of_memory;
      return last;
    }
    if (const AttemptRecord* attempt = last_ended_attempt(is_training))
      return explain(*attempt, attempt == &facts_.attempts.back()).first;
    const bool ran_without_job = chain_ == nullptr && summary_.starts.value_or(0) > 0;
    if (is_training || !ran_without_job) return std::nullopt;
    const Ending ending = explain_ending({.summary = summary_});
    advise_generally(ending.fix);
    return LastJob{.why = ending.why};
  }

  /// The scheduler can speak only of a task's `newest` try.
  std::pair<LastJob, EndingKind> explain(const AttemptRecord& attempt, bool is_newest) {
    const bool is_certain = attempt.ending && attempt.ending->is_certain();
    Evidence evidence =
        evidence_of(attempt, summary_, is_certain ? "" : logs_.text_of(attempt.task));
    if (is_newest) evidence.scheduler_state = scheduler_word_on(attempt);
    const Ending ending = explain_ending(evidence);
    advise_generally(ending.fix);
    LastJob last{.id = attempt.task.name(), .exit_status = attempt.status, .why = ending.why};
    if (const std::vector<Path> files = logs_.files_of(attempt.task); !files.empty())
      last.log = files[0];
    return {last, ending.kind};
  }

  void advise_generally(const std::string& advice) {
    if (advice.empty()) return;
    advice_.push_back(advice);
    general_advice_.push_back(advice);
  }

  void advise_on_holder(RunState state) {
    const std::optional<LockHolder>& holder = facts_.holder;
    if (!holder || facts_.is_over_for_good()) return;
    if (holder->job.empty() && state == RunState::suspended) {
      advice_.push_back(
          fmt::format("{} is stopped; let it go on with fg or kill -CONT", holder->name));
    } else if (holder->job.empty() && holder->is_silent() && state == RunState::failed) {
      advice_.push_back(fmt::format(
          "{} has fallen silent; if it is only suspended, let it go on there", holder->name));
    }
  }

  void advise(RunState state) {
    if (!summary_.format_version && !facts_.unrecorded_job) {
      advise_generally(
          chain_ != nullptr
              ? "its job script has not started; ask the scheduler whether it was submitted"
              : "it has not started; convoy train on the sweep's job trains each point in turn");
    }
    if (facts_.closure && !facts_.closure->reason.empty())
      advice_.push_back(facts_.closure->reason);
    if (chain_ != nullptr && state != RunState::done && !chain_->submit_failure.empty()) {
      advise_generally(
          fmt::format("a job could not submit the job that was to follow it ({}); set successors = "
                      "\"advance\" in the site profile",
                      chain_->submit_failure));
    }
    advise_on_holder(state);
    if (is_stalled(state) && !summary_.diverged) {
      const int64_t saved = summary_.step.value_or(0);
      if (summary_.reached_step > saved)
        advise_generally("a shorter train.checkpoint_every would lose less work");
      advice_.push_back(fmt::format("{} it again to go on from step {}",
                                    chain_ != nullptr ? "submit" : "start", saved));
    }
    if (const std::string line = advice_on_data(summary_); !line.empty()) advise_generally(line);
  }

  const GroupFacts& group_;
  const RunFacts& facts_;
  const RunSummary& summary_;
  const ChainFacts* chain_;
  const JobLogs& logs_;
  bool has_failed_to_begin_ = false;
  std::vector<std::string> advice_, general_advice_;
};

/// Lists the jobs of each run, and those of each chain only once.
class JobLists {
 public:
  JobLists(const GroupFacts& group, bool is_sweep) : group_(group), is_sweep_(is_sweep) {}

  std::vector<JobStatus> of(const RunFacts& facts, RunState state) {
    const bool unknown_matters = state != RunState::done;
    if (facts.chain == nullptr) {
      const auto task_of = [](const AttemptRecord& attempt) { return attempt.task; };
      return list_live_jobs(group_, transformed(facts.attempts, task_of), unknown_matters);
    }
    const auto [entry, is_new] = lists_.try_emplace({facts.chain, unknown_matters});
    std::vector<JobStatus>& jobs = entry->second;
    if (is_new) jobs = list_live_jobs(group_, facts.chain->jobs, unknown_matters);
    if (is_sweep_ && jobs.size() > most_jobs_of_a_point) jobs.resize(most_jobs_of_a_point);
    return jobs;
  }

 private:
  const GroupFacts& group_;
  bool is_sweep_;
  std::map<std::pair<const ChainFacts*, bool>, std::vector<JobStatus>> lists_;
};

/// The few pieces of advice that hold for the most points.
std::vector<std::string> commonest_advice(const std::map<std::string, int64_t>& counts) {
  constexpr size_t most_lines = 5;
  std::vector<std::pair<std::string, int64_t>> ranked(counts.begin(), counts.end());
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  ranked.resize(std::min(ranked.size(), most_lines));
  return transformed(ranked, [](const auto& entry) {
    return fmt::format("for {}: {}", count_of(entry.second, "point"), entry.first);
  });
}

}  // namespace

GroupStatus find_statuses(const RunGroup& group, const JobLogs& logs) {
  const GroupFacts facts(group, logs);
  JobLists job_lists(facts, group.is_sweep);
  GroupStatus found;
  std::map<std::string, int64_t> advice_counts;
  for (size_t i = 0; i < group.points.size(); ++i) {
    const RunFacts& run = facts.runs()[i];
    StatusFinder finder(facts, run, logs);
    RunStatus& status = found.runs.emplace_back(finder.find());
    for (const std::string& advice : finder.general_advice()) ++advice_counts[advice];
    status.jobs = job_lists.of(run, status.state);
    if (status.state != RunState::done) {
      const std::vector<std::string> on_jobs = advise_on_jobs(status.jobs);
      status.advice.insert(status.advice.begin(), on_jobs.begin(), on_jobs.end());
    }
    if (run.chain != nullptr) {
      status.requested_node_bytes = group.submission->settings().node_memory;
      status.walltime_seconds = group.submission->settings().walltime;
    }
    if (group.points[i].name.empty()) continue;
    status.point = group.points[i].name;
    status.values = group.points[i].values;
  }
  const auto is_unfinished = [](const RunStatus& run) { return run.state != RunState::done; };
  found.jobs = list_live_jobs(facts, facts.jobs(), std::ranges::any_of(found.runs, is_unfinished));
  found.advice = advise_on_jobs(found.jobs);
  append(found.advice, commonest_advice(advice_counts));
  return found;
}

std::variant<RunStatus, SweepStatus> find_status(const Path& folder) {
  const RunGroup group = find_group(folder);
  GroupStatus found = find_statuses(group, JobLogs(group.root));
  if (group.is_sweep) return sweep_status(folder, std::move(found));
  return found.runs[0];
}

}  // namespace convoy
