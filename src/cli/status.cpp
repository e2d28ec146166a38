#include "convoy/cluster/status.h"

#include <algorithm>
#include <map>

#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/exec/metrics.h"
#include "sweeps.h"

namespace convoy::cli {
namespace {

/// A longer table of a sweep is cut down to its best rows and those that need attention.
constexpr size_t most_rows_in_full = 40;
constexpr size_t rows_of_each_kind = 10;

/// Jobs in the same state share a clause.
std::string format_jobs(const std::vector<JobStatus>& jobs) {
  std::map<std::string, std::vector<std::string>> ids;
  std::vector<std::string> states;
  for (const JobStatus& job : jobs) {
    if (!ids.contains(job.describe())) states.push_back(job.describe());
    ids[job.describe()].push_back(job.id);
  }
  const auto parts = transformed(states, [&](const std::string& state) {
    const std::vector<std::string>& same = ids[state];
    return same.size() == 1
               ? fmt::format("job {} {}", same[0], state)
               : fmt::format("job {}, like {} more, {}", same[0], same.size() - 1, state);
  });
  return parts.empty() ? "nothing is queued" : join_first(parts, "; ");
}

std::string format_progress(const RunSummary& summary) {
  const int64_t total = summary.total_steps.value_or(0);
  if (total == 0) return "not started";
  const int64_t saved = summary.step.value_or(0);
  const int64_t reached = summary.reached_step.value_or(0);
  std::string text =
      fmt::format("step {} of {} ({})", reached, total,
                  format_percent(static_cast<double>(reached) / static_cast<double>(total)));
  if (saved != reached)
    text += saved == 0 ? ", no checkpoint yet" : fmt::format(", saved at {}", saved);
  return text;
}

std::string format_device_used(const RunSummary& summary) {
  const std::string ranks = count_of(summary.ranks.value_or(1), "rank");
  if (summary.gpu) return fmt::format("{} ({}), {}", *summary.device, summary.gpu->name, ranks);
  return fmt::format("{}, {} of {}", *summary.device, ranks,
                     count_of(summary.threads.value_or(1), "thread"));
}

std::string format_last_job(const LastJob& last) {
  return last.id ? fmt::format("job {}: {}", *last.id, last.why) : last.why;
}

std::string format_run(const RunStatus& status) {
  const RunSummary& summary = status.summary;
  const std::string state = enum_name(status.state);
  Rows rows{{"run", status.run},
            {"state", status.process ? fmt::format("{} ({})", state, *status.process) : state},
            {"scheduler", format_jobs(status.jobs)},
            {"progress", format_progress(summary)}};
  if (summary.seconds_left && status.state != RunState::done) {
    rows.push_back(
        {"time left", fmt::format("{} of training", format_seconds(*summary.seconds_left))});
  }
  if (summary.device) rows.push_back({"device", format_device_used(summary)});
  if (summary.data_wait_share) {
    rows.push_back({"speed", fmt::format("{:.0f} samples/s, waiting for data {} of the time",
                                         summary.samples_per_second.value_or(0),
                                         format_percent(*summary.data_wait_share))});
  }
  if (summary.peak_rss_bytes && summary.planned_host_bytes) {
    rows.push_back({"RAM per rank",
                    fmt::format("{} at its peak, {} planned", format_bytes(*summary.peak_rss_bytes),
                                format_bytes(*summary.planned_host_bytes))});
  }
  if (const auto& best = summary.best) {
    rows.push_back({"best", fmt::format("{} {} at step {}", best->metric,
                                        format_metric(best->value), best->step)});
  }
  if (const Tree& test = summary.test; test.has("step")) {
    rows.push_back(
        {"test", fmt::format("{} at step {}", format_metrics(test), test.at("step").integer())});
  }
  if (const auto& last = status.last_job) {
    rows.push_back({"last ended", format_last_job(*last)});
    if (last->log) rows.push_back({"log", *last->log});
  }
  for (const std::string& line : status.advice) rows.push_back({"advice", line});
  return format_table(rows, "ll");
}

std::string format_score(const std::optional<double>& score) {
  return score ? format_metric(*score) : "-";
}

/// The best points, and the first few of the others in each state but `done` and `queued`.
std::vector<const RunStatus*> points_to_show(const SweepStatus& sweep, bool lists_all) {
  std::vector<const RunStatus*> shown;
  std::map<RunState, size_t> others;
  for (const RunStatus& run : sweep.points) {
    const bool is_plain = run.state == RunState::done || run.state == RunState::queued;
    if (lists_all || sweep.points.size() <= most_rows_in_full || shown.size() < rows_of_each_kind ||
        (!is_plain && ++others[run.state] <= rows_of_each_kind / 2))
      shown.push_back(&run);
  }
  return shown;
}

std::string format_shortened(const Rows& rows, const char* alignment, size_t all_rows) {
  const size_t left_out = all_rows + 1 - rows.size();
  const std::string table = format_table(rows, alignment);
  return left_out == 0 ? table : fmt::format("{}and {} more, which --all lists\n", table, left_out);
}

std::string format_points(const SweepStatus& sweep, bool lists_all) {
  Rows rows{{"point", sweep.metric, "at step", "state", "progress", ""}};
  for (const RunStatus* run : points_to_show(sweep, lists_all)) {
    const bool has_failed = run->state == RunState::failed && run->last_job;
    rows.push_back({run->point.value_or(""), format_score(run->score),
                    run->summary.best ? fmt::to_string(run->summary.best->step) : "-",
                    enum_name(run->state), format_progress(run->summary),
                    has_failed ? format_last_job(*run->last_job) : ""});
  }
  return format_shortened(rows, "lrrlll", sweep.points.size());
}

std::string format_groups(const SweepStatus& sweep, bool lists_all) {
  const std::vector<SweepGroup>& groups = sweep.groups;
  Rows rows{{sweep.folds ? "over folds" : "over seeds", "mean", "deviation", "finished"}};
  for (const SweepGroup& group : groups) {
    if (!lists_all && groups.size() > most_rows_in_full && rows.size() > rows_of_each_kind) break;
    const Spread& score = group.score;
    rows.push_back({group.name(), format_score(score.mean), format_score(score.deviation),
                    sweep.folds ? fmt::format("{} of {}", score.runs, *sweep.folds)
                                : fmt::to_string(score.runs)});
  }
  return format_shortened(rows, "lrrr", groups.size());
}

/// The groups, if there are several, and each metric of the first.
std::vector<std::string> format_folds(const SweepStatus& sweep, bool lists_all) {
  std::vector<std::string> tables;
  if (sweep.groups.size() > 1) tables.push_back(format_groups(sweep, lists_all));
  const SweepGroup& first = sweep.groups[0];
  const std::string owner = sweep.groups.size() > 1 ? " of " + first.name() : "";
  for (const auto& [kind, spreads] : {std::pair("eval", first.eval), {"test", first.test}}) {
    if (spreads.keys().empty()) continue;
    tables.push_back(format_spreads(kind + owner, spreads, sweep.folds.value_or(0)));
  }
  return tables;
}

void run_status(const Arguments& arguments) {
  const auto status = find_status(arguments.operand());
  if (const auto* sweep = std::get_if<SweepStatus>(&status)) {
    return arguments.print(to_tree(*sweep), format_sweep(*sweep, arguments.has("all")));
  }
  const auto& run = std::get<RunStatus>(status);
  arguments.print(to_tree(run), format_run(run));
}

}  // namespace

std::string format_spreads(const std::string& title, const Tree& spreads, int64_t folds) {
  Rows rows{{title, "mean", "deviation", "folds"}};
  for (const std::string& metric : spreads.keys()) {
    const auto spread = from_tree<Spread>(spreads.at(metric));
    rows.push_back({printable(metric), format_score(spread.mean), format_score(spread.deviation),
                    fmt::format("{} of {}", spread.runs, folds)});
  }
  return format_table(rows, "lrrr");
}

std::string format_sweep(const SweepStatus& sweep, bool lists_all) {
  const auto counts = transformed(sweep.counts.keys(), [&](const std::string& state) {
    return fmt::format("{} {}", sweep.counts.at(state).integer(), state);
  });
  Rows head{{"sweep", sweep.run}, {"points", join(counts)}};
  if (!sweep.folds) head.push_back({"best point", sweep.best_point.value_or("none")});
  if (sweep.folds && sweep.groups.size() > 1) {
    const bool has_best = !sweep.best_group.is(Tree::Kind::null);
    head.push_back({"best group", has_best ? sweep.groups[0].name() : "none"});
  }
  head.push_back({"scheduler", format_jobs(sweep.jobs)});
  for (const std::string& line : sweep.advice) head.push_back({"advice", line});
  std::vector tables{format_table(head, "ll"), format_points(sweep, lists_all)};
  if (sweep.folds) {
    append(tables, format_folds(sweep, lists_all));
  } else if (sweep.groups.size() < sweep.points.size()) {
    tables.push_back(format_groups(sweep, lists_all));
  }
  return join(tables, "\n");
}

Command status_command() {
  return {.name = "status",
          .operand = "RUN",
          .summary = "Say where a run or a sweep stands, and why its last job ended",
          .example = "convoy status runs/fashion",
          .options = {{"all", "", "list every point of a large sweep"}},
          .run = run_status};
}

}  // namespace convoy::cli
