#include "convoy/cluster/status.h"

#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/exec/metrics.h"

namespace convoy::cli {
namespace {

std::string format_jobs(const std::vector<JobStatus>& jobs) {
  const auto parts = transformed(
      jobs, [](const JobStatus& job) { return fmt::format("job {} {}", job.id, job.describe()); });
  return parts.empty() ? "nothing is queued" : join(parts, "; ");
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

std::string format_status(const RunStatus& status) {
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
    rows.push_back(
        {"best", fmt::format("{} {:.4f} at step {}", best->metric, best->value, best->step)});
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
  return score ? fmt::format("{:.4f}", *score) : "-";
}

std::string format_values(const Tree& values) {
  std::vector<std::string> parts;
  for (const std::string& key : values.keys())
    parts.push_back(fmt::format("{}={}", key, inline_toml(values.at(key))));
  return parts.empty() ? "all" : join(parts, " ");
}

std::string format_status(const SweepStatus& sweep) {
  const auto counts = transformed(sweep.counts.keys(), [&](const std::string& state) {
    return fmt::format("{} {}", sweep.counts.at(state).integer(), state);
  });
  const Rows head{{"sweep", sweep.run},
                  {"points", join(counts)},
                  {"best point", sweep.best_point.value_or("none")},
                  {"scheduler", format_jobs(sweep.jobs)}};
  Rows points{{"point", sweep.metric, "at step", "state", "progress", ""}};
  for (const RunStatus& run : sweep.points) {
    const bool has_failed = run.state == RunState::failed && run.last_job;
    points.push_back({run.point.value_or(""), format_score(run.score),
                      run.summary.best ? fmt::to_string(run.summary.best->step) : "-",
                      enum_name(run.state), format_progress(run.summary),
                      has_failed ? format_last_job(*run.last_job) : ""});
  }
  Rows groups{{"over seeds", "mean", "deviation", "finished"}};
  for (const SeedGroup& group : sweep.groups) {
    groups.push_back({format_values(group.values), format_score(group.mean),
                      format_score(group.deviation), fmt::to_string(group.runs)});
  }
  std::vector tables{format_table(head, "ll"), format_table(points, "lrrlll")};
  if (groups.size() < points.size()) tables.push_back(format_table(groups, "lrrr"));
  return join(tables, "\n");
}

void run_status(const Arguments& arguments) {
  std::visit([&](const auto& status) { arguments.print(to_tree(status), format_status(status)); },
             find_status(arguments.operand()));
}

}  // namespace

Command status_command() {
  return {.name = "status",
          .operand = "RUN",
          .summary = "Say where a run or a sweep stands, and why its last job ended",
          .example = "convoy status runs/fashion",
          .run = run_status};
}

}  // namespace convoy::cli
