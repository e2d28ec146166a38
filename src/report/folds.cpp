// Cross-validation: each metric's mean and deviation over the folds of a sweep.
#include <cmath>

#include "sections.h"

namespace convoy::report {
namespace {

std::string describe_spread(const Tree& stored) {
  if (stored.is(Tree::Kind::null)) return "–";
  const auto spread = from_tree<Spread>(stored);
  const std::string mean = format_number(spread.mean.value_or(NAN));
  return spread.deviation ? fmt::format("{} ± {}", mean, format_number(*spread.deviation)) : mean;
}

/// A row for each group, and a column for each metric.
Html spreads_table(const SweepStatus& sweep, Tree SweepGroup::*kind, const char* title) {
  Tree all = Tree::table();
  for (const SweepGroup& group : sweep.groups) all.merge(group.*kind);
  if (all.keys().empty()) return {};
  std::vector<Row> rows{{"Group", "Finished folds"}};
  rows[0].insert(rows[0].end(), all.keys().begin(), all.keys().end());
  for (const SweepGroup& group : sweep.groups) {
    Row& row = rows.emplace_back(
        Row{group.name(), fmt::format("{} of {}", group.score.runs, sweep.folds.value_or(0))});
    for (const std::string& metric : all.keys()) {
      row.emplace_back(describe_spread((group.*kind).get(metric)));
    }
  }
  return element("h3", {}, fmt::format("{}: {}", sweep.run.filename(), title)) + table(rows, "lr");
}

Html folds_card(const SweepStatus& sweep) {
  Html content = spreads_table(sweep, &SweepGroup::eval, "held-out folds") +
                 spreads_table(sweep, &SweepGroup::test, "test data, for each model on its own");
  if (content.empty())
    return note(fmt::format("No fold of {} has finished.", sweep.run.filename()));
  content += note("Each cell has the mean and the standard deviation over the finished folds.");
  if (sweep.groups.size() > 1 && !sweep.best_group.is(Tree::Kind::null)) {
    content += note(
        fmt::format("The best group by its mean {} is {}.", sweep.metric, sweep.groups[0].name()));
  }
  return styled("div", "card", content);
}

}  // namespace

std::vector<ReportedFolds> read_folds(const Runs& runs) {
  std::map<Path, int64_t> runs_by_folder;
  for (const Run& run : runs) ++runs_by_folder[whole_path(run.run).parent_path()];
  std::vector<ReportedFolds> sweeps;
  for (const auto& [folder, count] : runs_by_folder) {
    if (count > 1 && is_sweep_over_folds(folder)) sweeps.push_back({rank_sweep(folder)});
  }
  return sweeps;
}

Html folds_section(const Runs& runs) {
  Html content;
  for (const ReportedFolds& folds : read_folds(runs)) content += folds_card(folds.sweep);
  return content.empty() ? content : styled("div", "stack", content);
}

}  // namespace convoy::report
