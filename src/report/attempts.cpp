// The starts and the scheduler's jobs that a run passed through.
#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "sections.h"

namespace convoy::report {
namespace {

/// The steps that a start took, and a bar of their place among the run's. Those after its last
/// checkpoint are paler.
Html steps_of(const StartRecord& start, int64_t total) {
  const auto share = [&](int64_t step) {
    return static_cast<double>(step) / static_cast<double>(std::max<int64_t>(total, 1));
  };
  const int64_t saved = start.summary.step.value_or(0);
  const int64_t reached = start.summary.reached_step.value_or(0);
  return Html(fmt::format("{} to {}", format_count(start.first_step), format_count(reached))) +
         styled("div", "track",
                bar({{"", share(start.first_step)},
                     {"measured", share(saved) - share(start.first_step), "saved"},
                     {"unsaved", share(reached) - share(saved), "not saved"}}));
}

std::string describe_device(const RunSummary& summary) {
  if (!summary.ranks) return "–";
  const std::string ranks = count_of(*summary.ranks, "rank");
  if (summary.gpu) return fmt::format("{} on {}", ranks, summary.gpu->name);
  return fmt::format("{} of {}", ranks, count_of(summary.threads.value_or(1), "thread"));
}

Row attempt_row(const Attempt& attempt, int64_t total_steps) {
  const std::string job = attempt.job.value_or("–");
  const Html outcome = styled("span", "outcome", attempt.outcome);
  if (!attempt.start) {
    const std::string steps =
        attempt.first_step ? fmt::format("from {}", format_count(*attempt.first_step)) : "–";
    return {"–", job, "–", "–", "–", steps, "–", "–", outcome};
  }
  const StartRecord& start = *attempt.start;
  const int64_t peak = start.summary.peak_rss_bytes.value_or(0);
  return {fmt::to_string(start.number),
          job,
          format_utc(start.began),
          start.summary.host.value_or("–"),
          describe_device(start.summary),
          steps_of(start, total_steps),
          format_seconds(std::max(start.updated - start.began, 0.0)),
          peak > 0 ? format_bytes(peak) : "–",
          outcome};
}

Html attempts_of(const Run& run) {
  Html unrecorded;
  if (run.unrecorded_starts > 0) {
    unrecorded = note(fmt::format("{} by an earlier convoy left no record.",
                                  count_of(run.unrecorded_starts, "start")));
  }
  if (run.history.empty()) return unrecorded.empty() ? note("It has not started.") : unrecorded;
  std::vector<Row> rows{
      {"Start", "Job", "Began (UTC)", "Host", "On", "Steps", "Took", "Peak RAM", "Outcome"}};
  for (const Attempt& attempt : run.history) {
    rows.push_back(attempt_row(attempt, run.summary.total_steps.value_or(0)));
  }
  return styled("div", "long", table(rows, "llllllrrl")) + unrecorded;
}

}  // namespace

Html jobs_section(const Runs& runs) {
  return cards(runs, "stack", attempts_of);
}

}  // namespace convoy::report
