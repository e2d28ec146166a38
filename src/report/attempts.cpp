// The starts and the scheduler's jobs that a run passed through.
#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "sections.h"

namespace convoy::report {
namespace {

std::string describe_steps(const Tree& attempt) {
  if (!attempt.has("first_step")) return "–";
  const std::string first = format_count(attempt.at("first_step").integer());
  if (!attempt.has("reached_step")) return fmt::format("from {}", first);
  return fmt::format("{} to {}", first, format_count(attempt.at("reached_step").integer()));
}

/// Its place among the run's steps. Those after its last checkpoint are paler.
Html steps_bar(const Tree& attempt, int64_t total) {
  const auto share = [&](const char* key) {
    return attempt.real_or(key, 0) / static_cast<double>(std::max<int64_t>(total, 1));
  };
  if (!attempt.has("reached_step")) return {};
  return styled("div", "track",
                bar({{"", share("first_step")},
                     {"measured", share("step") - share("first_step"), "saved"},
                     {"unsaved", share("reached_step") - share("step"), "not saved"}}));
}

std::string describe_device(const Tree& attempt) {
  if (!attempt.has("ranks")) return "–";
  const std::string ranks = count_of(attempt.at("ranks").integer(), "rank");
  if (attempt.has("gpu"))
    return fmt::format("{} on {}", ranks, attempt.at("gpu").at("name").text());
  return fmt::format("{} of {}", ranks, count_of(attempt.at("threads").integer(), "thread"));
}

Row attempt_row(const Tree& attempt, int64_t total_steps) {
  const double began = attempt.real_or("began", 0);
  const int64_t peak = attempt.integer_or("peak_rss_bytes", 0);
  return {attempt.has("number") ? fmt::to_string(attempt.at("number").integer()) : "–",
          attempt.text_or("job", "–"),
          began > 0 ? format_utc(began) : "–",
          attempt.text_or("host", "–"),
          describe_device(attempt),
          Html(describe_steps(attempt)) + steps_bar(attempt, total_steps),
          began > 0 ? format_seconds(std::max(attempt.real_or("updated", 0) - began, 0.0)) : "–",
          peak > 0 ? format_bytes(peak) : "–",
          styled("span", "outcome", attempt.at("outcome").text())};
}

Html attempts_of(const Run& run) {
  Html unrecorded;
  if (run.history.unrecorded_starts > 0) {
    unrecorded = note(fmt::format("{} by an earlier convoy left no record.",
                                  count_of(run.history.unrecorded_starts, "start")));
  }
  if (run.history.attempts.empty())
    return unrecorded.empty() ? note("It has not started.") : unrecorded;
  std::vector<Row> rows{
      {"Start", "Job", "Began (UTC)", "Host", "On", "Steps", "Took", "Peak RAM", "Outcome"}};
  for (const Tree& attempt : run.history.attempts) {
    rows.push_back(attempt_row(attempt, run.summary.integer_or("total_steps", 0)));
  }
  return styled("div", "long", table(rows, "llllllrrl")) + unrecorded;
}

}  // namespace

Html jobs_section(const Runs& runs) {
  return cards(runs, "stack", attempts_of);
}

}  // namespace convoy::report
