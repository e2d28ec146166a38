// A sweep's index, and its ranking.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/files.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/run_dir/folder.h"
#include "run_status.h"

namespace convoy {
namespace {

constexpr int64_t sweep_format_version = 1;
constexpr const char* sweep_file = "sweep.json";

/// What the runs choose their best checkpoints by.
std::string ranking_metric(const std::vector<RunStatus>& runs) {
  for (const RunStatus& run : runs) {
    if (run.summary.best) return run.summary.best->metric;
  }
  const auto any_has = [&](const char* metric) {
    return std::ranges::any_of(runs,
                               [&](const RunStatus& run) { return run.summary.eval.has(metric); });
  };
  return any_has("loss") && !any_has("accuracy") ? "loss" : "accuracy";
}

/// The score is that of the checkpoint that other commands use: the best, or else the last.
std::optional<double> score_of(const RunSummary& summary, const std::string& metric) {
  if (summary.best && summary.best->metric == metric) return summary.best->value;
  return from_tree<std::optional<double>>(
      (summary.best ? summary.best_eval : summary.eval).get(metric));
}

/// A missing score comes last.
bool ranks_before(const std::string& metric, std::optional<double> a, std::optional<double> b) {
  return a && (!b || is_better(metric, *a, *b));
}

/// Test data chooses no point, unless the job has it choose checkpoints too.
bool is_only_tested(const RunStatus& run) {
  return run.summary.eval_is_test.value_or(false) && run.score && !run.summary.best;
}

/// A key in which the points differ, and which defines the `metric`, so that its values cannot be
/// compared. Empty if there is none.
std::string swept_key_defining(const std::string& metric, const std::vector<RunStatus>& runs) {
  std::vector<std::string> keys;
  if (metric.starts_with("reconstruction")) keys = {"task.loss"};
  if (metric == "loss") {
    keys = {"task.loss", "task.beta", "task.label_smoothing", "task.class_weights",
            "task.adversarial_weight"};
  }
  for (const std::string& key : keys) {
    std::set<std::string> values;
    for (const RunStatus& run : runs) values.insert(to_json(run.values.get(key)));
    if (values.size() > 1) return key;
  }
  return "";
}

/// Why the `runs` have no best by the `metric`; empty if they have.
std::string reason_for_no_best(const std::string& metric, const std::vector<RunStatus>& runs) {
  const auto has_score = [](const RunStatus& run) { return run.score.has_value(); };
  if (std::ranges::none_of(runs, has_score)) return "none has been evaluated";
  if (std::ranges::any_of(runs, is_only_tested)) {
    return "it was evaluated on test data, which must not choose its best point; sweep with a "
           "validation split as 'eval'";
  }
  const std::string key = swept_key_defining(metric, runs);
  if (key.empty()) return "";
  return fmt::format(
      "it varies {}, so its points' {} cannot be compared; set train.select_by to a metric that "
      "they share, and repeat each point's train command",
      key, metric);
}

/// A mean over only some of the folds says little, so such groups follow all others.
void rank_groups(std::vector<SweepGroup>& groups, const std::string& metric) {
  std::stable_sort(groups.begin(), groups.end(), [&](const SweepGroup& a, const SweepGroup& b) {
    if (a.lacks_folds() != b.lacks_folds()) return b.lacks_folds();
    return ranks_before(metric, a.score.mean, b.score.mean);
  });
}

/// Points that belong to no group come last.
void order_as_groups(SweepStatus& sweep) {
  std::map<std::string, size_t> places;
  for (const SweepGroup& group : sweep.groups) {
    for (const std::string& point : group.points.value_or(std::vector<std::string>())) {
      places.emplace(point, places.size());
    }
  }
  const auto place_of = [&](const RunStatus& run) {
    const auto found = places.find(run.point.value_or(""));
    return found != places.end() ? found->second : places.size();
  };
  std::stable_sort(
      sweep.points.begin(), sweep.points.end(),
      [&](const RunStatus& a, const RunStatus& b) { return place_of(a) < place_of(b); });
}

/// Scores and orders the sweep's points, groups them, and names the best point or group.
void rank_points(SweepStatus& sweep) {
  std::vector<RunStatus>& runs = sweep.points;
  sweep.metric = ranking_metric(runs);
  for (RunStatus& run : runs) run.score = score_of(run.summary, sweep.metric);
  std::stable_sort(runs.begin(), runs.end(), [&](const RunStatus& a, const RunStatus& b) {
    return ranks_before(sweep.metric, a.score, b.score);
  });
  sweep.groups = group_points(runs);
  rank_groups(sweep.groups, sweep.metric);
  const bool can_compare = reason_for_no_best(sweep.metric, runs).empty();
  const int64_t folds = std::ssize(folds_among(transformed(runs, &RunStatus::values)));
  sweep.best_point = can_compare && folds < 2 ? runs[0].point : std::nullopt;
  if (folds < 2) return;
  sweep.folds = folds;
  order_as_groups(sweep);
  const SweepGroup& first = sweep.groups[0];
  if (!first.lacks_folds() && (can_compare || sweep.groups.size() == 1)) {
    sweep.best_group = first.values;
  }
}

void require_best_group(const SweepStatus& sweep) {
  const SweepGroup& first = sweep.groups[0];
  if (first.unfinished && first.lacks_folds()) {
    throw InputError(
        "the sweep {} has unfinished folds: {}. Train or submit its job again, or give the folder "
        "of one fold, which convoy status lists",
        sweep.run, join_first(*first.unfinished));
  }
  if (!sweep.best_group.is(Tree::Kind::null)) return;
  throw InputError(
      "the sweep {} has no best group, since {}. To use one point, give its folder, which convoy "
      "status lists",
      sweep.run, reason_for_no_best(sweep.metric, sweep.points));
}

}  // namespace

bool is_sweep_folder(const Path& folder) {
  return is_present(folder / sweep_file);
}

std::vector<SweepPoint> read_sweep(const Path& root) {
  const Tree index = read_json_file(root / sweep_file);
  require_known_format(index, root, "sweep", sweep_format_version);
  const Tree& listed = index.get("points");
  std::vector<SweepPoint> points;
  for (const std::string& name : listed.keys()) points.push_back({name, listed.at(name)});
  return points;
}

void record_sweep(const Path& root, const std::vector<SweepPoint>& points) {
  Tree listed = Tree::table();
  for (const std::vector<SweepPoint>& some : {read_sweep(root), points}) {
    for (const SweepPoint& point : some) listed.set(point.name, point.values);
  }
  write_json_file(root / sweep_file,
                  Tree::table({{"format_version", sweep_format_version}, {"points", listed}}));
}

bool is_sweep_over_folds(const Path& folder) {
  return std::filesystem::is_directory(folder) && is_sweep_folder(folder) &&
         folds_among(transformed(read_sweep(folder), &SweepPoint::values)).size() > 1;
}

SweepStatus rank_sweep(const Path& root) {
  SweepStatus sweep{.run = root};
  for (const SweepPoint& point : read_sweep(root)) {
    const Path run = root / point.name;
    const RunSummary summary = RunFolder(run).read_summary();
    sweep.points.push_back({.run = run,
                            .state = summary.state.value_or(RunState::queued),
                            .summary = summary,
                            .point = point.name,
                            .values = point.values});
  }
  rank_points(sweep);
  return sweep;
}

Path best_point(const Path& root) {
  const SweepStatus sweep = rank_sweep(root);
  const std::vector<RunStatus>& runs = sweep.points;
  if (sweep.folds) {
    throw InputError(
        "the sweep {} has a model for each fold, and none is the best, since each is scored on "
        "other data; give the folder of one, such as {}. Only predict and eval take them all",
        root, runs[0].run);
  }
  if (!sweep.best_point) {
    throw InputError(
        "the sweep {} has no best point, since {}. To use one point, give its folder, which convoy "
        "status lists",
        root, reason_for_no_best(sweep.metric, runs));
  }
  log_info("the best point of {} is {}, with {} {}; {} of {} have finished", root,
           *sweep.best_point, sweep.metric, format_metric(runs[0].score.value_or(NAN)),
           std::ranges::count(runs, RunState::done, &RunStatus::state),
           count_of(std::ssize(runs), "point"));
  return runs[0].run;
}

std::vector<RunStatus> best_folds(const Path& root) {
  SweepStatus sweep = rank_sweep(root);
  const int64_t folds = sweep.folds.value_or(0);
  ensure(folds > 1, "the sweep is over folds");
  require_best_group(sweep);
  if (const std::vector<SweepGroup>& groups = sweep.groups; groups.size() > 1) {
    log_info("the best group of {} is {}, with a mean {} of {}; {} of {} have finished", root,
             groups[0].name(), sweep.metric, format_metric(groups[0].score.mean.value_or(NAN)),
             std::ranges::count(groups, false, &SweepGroup::lacks_folds),
             count_of(std::ssize(groups), "group"));
  }
  sweep.points.resize(folds);
  return std::move(sweep.points);
}

SweepStatus sweep_status(const Path& folder, GroupStatus found) {
  std::vector<RunStatus>& runs = found.runs;
  SweepStatus sweep{
      .run = folder, .jobs = std::move(found.jobs), .advice = std::move(found.advice)};
  for (const RunStatus& run : runs) {
    sweep.state = std::min(sweep.state, run.state);
    const std::string state = enum_name(run.state);
    sweep.counts.set(state, sweep.counts.integer_or(state, 0) + 1);
  }
  const int64_t stalled = std::ranges::count_if(
      runs, [](const RunStatus& run) { return is_stalled(run.state) && !run.summary.diverged; });
  if (stalled > 0 && sweep.jobs.empty()) {
    sweep.advice.push_back(fmt::format("submit or train the sweep again to go on with {}",
                                       count_of(stalled, "unfinished point")));
  }
  sweep.points = std::move(runs);
  rank_points(sweep);
  return sweep;
}

}  // namespace convoy
