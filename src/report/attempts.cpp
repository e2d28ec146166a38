// The starts and the scheduler's jobs that a run passed through.
#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "sections.h"

namespace convoy::report {
namespace {

std::string describe_steps(const Tree& stint) {
  if (!stint.has("first_step")) return "–";
  const std::string first = format_count(stint.at("first_step").integer());
  if (!stint.has("reached_step")) return "from " + first;
  return cat(first, " to ", format_count(stint.at("reached_step").integer()));
}

/// Its place among the run's steps. Those after its last checkpoint are paler.
Html steps_bar(const Tree& stint, int64_t total) {
  const auto share = [&](const char* key) {
    return stint.real_or(key, 0) / static_cast<double>(std::max<int64_t>(total, 1));
  };
  if (!stint.has("reached_step")) return {};
  return styled("div", "track",
                bar({{"", share("first_step")},
                     {"measured", share("step") - share("first_step"), "saved"},
                     {"unsaved", share("reached_step") - share("step"), "not saved"}}));
}

std::string describe_device(const Tree& stint) {
  if (!stint.has("ranks")) return "–";
  const std::string ranks = count_of(stint.at("ranks").integer(), "rank");
  if (stint.has("gpu")) return cat(ranks, " on ", stint.at("gpu").at("name").text());
  return cat(ranks, " of ", count_of(stint.at("threads").integer(), "thread"));
}

Row stint_row(const Tree& stint, int64_t total_steps) {
  const double began = stint.real_or("began", 0);
  const int64_t peak = stint.integer_or("peak_rss_bytes", 0);
  return {stint.has("number") ? cat(stint.at("number").integer()) : "–",
          stint.text_or("job", "–"),
          began > 0 ? format_utc(began) : "–",
          stint.text_or("host", "–"),
          describe_device(stint),
          Html(describe_steps(stint)) + steps_bar(stint, total_steps),
          began > 0 ? format_seconds(std::max(stint.real_or("updated", 0) - began, 0.0)) : "–",
          peak > 0 ? format_bytes(peak) : "–",
          styled("span", "outcome", stint.at("outcome").text())};
}

Html stints_of(const Run& run) {
  Html unrecorded;
  if (run.history.unrecorded_starts > 0) {
    unrecorded = note(cat(count_of(run.history.unrecorded_starts, "start"),
                          " by an earlier convoy left no record."));
  }
  if (run.history.stints.empty())
    return unrecorded.empty() ? note("It has not started.") : unrecorded;
  std::vector<Row> rows{
      {"Start", "Job", "Began (UTC)", "Host", "On", "Steps", "Took", "Peak RAM", "Outcome"}};
  for (const Tree& stint : run.history.stints) {
    rows.push_back(stint_row(stint, run.summary.integer_or("total_steps", 0)));
  }
  return styled("div", "long", table(rows, "llllllrrl")) + unrecorded;
}

}  // namespace

Html jobs_section(const Runs& runs) {
  return cards(runs, "stack", stints_of);
}

}  // namespace convoy::report
