#include "convoy/cluster/status.h"

#include "commands.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "convoy/exec/metrics.h"

namespace convoy::cli {
namespace {

std::string format_jobs(const Tree& status) {
  std::vector<std::string> jobs;
  for (const Tree& job : status.at("jobs").items()) {
    jobs.push_back(
        fmt::format("job {}{}{}", job.at("id").text(),
                    job.at("phase").text() == "unknown" ? " could not be looked up: " : " is ",
                    job.at("scheduler_state").text()));
  }
  return jobs.empty() ? "nothing is queued" : join(jobs, "; ");
}

std::string format_progress(const Tree& status) {
  const int64_t total = status.integer_or("total_steps", 0);
  if (total == 0) return "not started";
  const int64_t saved = status.integer_or("step", 0);
  const int64_t reached = status.integer_or("reached_step", 0);
  return fmt::format("step {} of {} ({}){}", reached, total,
                     format_percent(static_cast<double>(reached) / static_cast<double>(total)),
                     saved == reached ? ""
                                      : (saved == 0 ? ", no checkpoint yet"
                                                    : fmt::format(", saved at {}", saved)));
}

std::string format_device_used(const Tree& status) {
  const std::string gpu = status.get("gpu").text_or("name", "");
  return fmt::format(
      "{}{}, {}{}", status.at("device").text(), gpu.empty() ? "" : fmt::format(" ({})", gpu),
      count_of(status.at("ranks").integer(), "rank"),
      gpu.empty() ? fmt::format(" of {}", count_of(status.at("threads").integer(), "thread")) : "");
}

std::string format_last_job(const Tree& last) {
  return fmt::format("{}{}", last.has("id") ? fmt::format("job {}: ", last.at("id").text()) : "",
                     last.at("why").text());
}

std::string format_run(const Tree& status) {
  const std::string& state = status.at("state").text();
  std::vector<std::vector<std::string>> rows{
      {"run", status.at("run").text()},
      {"state",
       status.has("process") ? fmt::format("{} ({})", state, status.at("process").text()) : state},
      {"scheduler", format_jobs(status)},
      {"progress", format_progress(status)}};
  if (status.has("seconds_left") && state != "done") {
    rows.push_back({"time left", fmt::format("{} of training",
                                             format_seconds(status.at("seconds_left").real()))});
  }
  if (status.has("device")) rows.push_back({"device", format_device_used(status)});
  if (status.has("data_wait_share")) {
    rows.push_back({"speed", fmt::format("{:.0f} samples/s, waiting for data {} of the time",
                                         status.real_or("samples_per_second", 0),
                                         format_percent(status.real_or("data_wait_share", 0)))});
  }
  if (status.has("peak_rss_bytes") && status.has("planned_host_bytes")) {
    rows.push_back(
        {"RAM a rank", fmt::format("{} at its peak, {} planned",
                                   format_bytes(status.at("peak_rss_bytes").integer()),
                                   format_bytes(status.at("planned_host_bytes").integer()))});
  }
  if (const Tree& best = status.get("best"); best.has("step")) {
    rows.push_back({"best", fmt::format("{} {:.4f} at step {}", best.at("metric").text(),
                                        best.real_or("value", 0), best.at("step").integer())});
  }
  if (const Tree& test = status.get("test"); test.has("step")) {
    rows.push_back(
        {"test", fmt::format("{} at step {}", format_metrics(test), test.at("step").integer())});
  }
  if (const Tree& last = status.get("last_job"); last.has("why")) {
    rows.push_back({"last ended", format_last_job(last)});
    if (last.has("log")) rows.push_back({"log", last.at("log").text()});
  }
  for (const Tree& line : status.at("advice").items()) rows.push_back({"advice", line.text()});
  return format_table(rows, "ll");
}

std::string format_score(const Tree& row, const char* key) {
  return row.has(key) ? format_fixed(row.at(key).real(), 4) : "-";
}

std::string format_values(const Tree& values) {
  std::vector<std::string> parts;
  for (const std::string& key : values.keys())
    parts.push_back(fmt::format("{}={}", key, inline_toml(values.at(key))));
  return parts.empty() ? "all" : join(parts, " ");
}

std::string format_sweep(const Tree& status) {
  std::vector<std::string> counts;
  for (const std::string& state : status.at("counts").keys()) {
    counts.push_back(fmt::format("{} {}", status.at("counts").at(state).integer(), state));
  }
  const std::string& metric = status.at("metric").text();
  std::vector<std::vector<std::string>> points{
      {"point", metric, "at step", "state", "progress", ""}};
  for (const Tree& run : status.at("points").items()) {
    const bool has_failed = run.at("state").text() == "failed" && run.has("last_job");
    points.push_back({run.at("point").text(), format_score(run, "score"),
                      run.has("best") ? fmt::to_string(run.at("best").at("step").integer()) : "-",
                      run.at("state").text(), format_progress(run),
                      has_failed ? format_last_job(run.at("last_job")) : ""});
  }
  std::vector<std::vector<std::string>> groups{{"over seeds", "mean", "deviation", "finished"}};
  for (const Tree& group : status.at("groups").items()) {
    groups.push_back({format_values(group.at("values")), format_score(group, "mean"),
                      format_score(group, "deviation"),
                      fmt::to_string(group.at("runs").integer())});
  }
  return fmt::format("{}\n{}{}",
                     format_table({{"sweep", status.at("run").text()},
                                   {"points", join(counts)},
                                   {"best point", status.text_or("best_point", "none")},
                                   {"scheduler", format_jobs(status)}},
                                  "ll"),
                     format_table(points, "lrrlll"),
                     groups.size() < points.size() ? '\n' + format_table(groups, "lrrr") : "");
}

void run_status(const Arguments& arguments) {
  const Tree status = find_status(arguments.operand());
  arguments.print(status, status.has("points") ? format_sweep(status) : format_run(status));
}

void run_cancel(const Arguments& arguments) {
  const int64_t count = cancel_runs(arguments.operand(), arguments.has("now"));
  arguments.print(Tree::table({{"cancelled", count}}),
                  count == 0 ? "nothing was running or queued\n"
                             : fmt::format("cancelled {}\n", count_of(count, "run")));
}

}  // namespace

Command status_command() {
  return {.name = "status",
          .operand = "RUN",
          .summary = "Say where a run or a sweep stands, and why its last job ended",
          .example = "convoy status runs/fashion",
          .run = run_status};
}

Command cancel_command() {
  return {.name = "cancel",
          .operand = "RUN",
          .summary = "Stop a run or a sweep with a checkpoint, and its successors",
          .example = "convoy cancel runs/fashion",
          .options = {{"now", "", "do not wait for a checkpoint"}},
          .run = run_cancel};
}

}  // namespace convoy::cli
