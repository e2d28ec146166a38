// The statistics of a sweep's points that differ only in their fold or their seed.
#include <algorithm>
#include <cmath>
#include <map>

#include "run_status.h"

#include "convoy/base/moments.h"

namespace convoy {
namespace {

constexpr const char* seed_key = "train.seed";

using Members = std::vector<const RunStatus*>;

Spread spread_of(const std::vector<double>& scores) {
  Spread spread{std::ssize(scores)};
  RunningMoments moments;
  for (const double score : scores) moments.add(score);
  if (moments.count > 0) spread.mean = moments.mean;
  if (moments.count > 1) spread.deviation = std::sqrt(moments.squares / (moments.count - 1));
  return spread;
}

SweepGroup summarise_group(const Tree& values, const Members& members) {
  std::vector<double> scores;
  std::vector<Tree> evaluations;
  std::vector<Tree> tests;
  for (const RunStatus* run : members) {
    if (run->state != RunState::done) continue;
    if (run->score) scores.push_back(*run->score);
    evaluations.push_back(run->summary.best ? run->summary.best_eval : run->summary.eval);
    tests.push_back(run->summary.test);
  }
  return {values, spread_of(scores), spreads_of(evaluations), spreads_of(tests)};
}

/// A group lacks a point for a fold that joined the sweep after the group's values had left it.
void list_folds(SweepGroup& group, const Members& members, const std::set<int64_t>& folds) {
  std::vector<std::string> points;
  std::vector<std::string> unfinished;
  for (const int64_t fold : folds) {
    const auto found = std::ranges::find(
        members, fold, [](const RunStatus* run) { return run->values.at(fold_key).integer(); });
    const bool has_point = found != members.end();
    const std::string name =
        has_point ? (*found)->point.value_or("") : fmt::format("fold {}", fold);
    if (has_point) points.push_back(name);
    if (!has_point || (*found)->state != RunState::done) unfinished.push_back(name);
  }
  group.points = std::move(points);
  group.unfinished = std::move(unfinished);
}

bool has_fold(const Tree& values) {
  return values.get(fold_key).is(Tree::Kind::integer);
}

}  // namespace

std::string SweepGroup::name() const {
  const auto parts = transformed(values.keys(), [&](const std::string& key) {
    return fmt::format("{}={}", key, inline_toml(values.at(key)));
  });
  return parts.empty() ? "all" : join(parts, " ");
}

Tree spreads_of(const std::vector<Tree>& scores) {
  Tree all = Tree::table();
  for (const Tree& one : scores) all.merge(one);
  for (const char* key : {"samples", "step"}) all.erase(key);
  if (all.keys().empty()) return {};
  Tree spreads = Tree::table();
  for (const std::string& metric : all.keys()) {
    const auto values =
        transformed(scores, [&](const Tree& one) { return one.real_or(metric, NAN); });
    spreads.set(metric,
                to_tree(spread_of(filtered(values, [](double x) { return !std::isnan(x); }))));
  }
  return spreads;
}

std::set<int64_t> folds_among(const std::vector<Tree>& values) {
  std::set<int64_t> folds;
  for (const Tree& point : values) {
    if (has_fold(point)) folds.insert(point.at(fold_key).integer());
  }
  return folds;
}

std::vector<SweepGroup> group_points(const std::vector<RunStatus>& runs) {
  const std::set<int64_t> folds = folds_among(transformed(runs, &RunStatus::values));
  const bool is_over_folds = folds.size() > 1;
  std::map<std::string, std::pair<Tree, Members>> by_values;
  for (const RunStatus& run : runs) {
    // A point from before the folds joined the sweep belongs to no group.
    if (is_over_folds && !has_fold(run.values)) continue;
    Tree shared = run.values;
    shared.erase(is_over_folds ? fold_key : seed_key);
    auto& [values, members] = by_values[to_json(shared)];
    values = shared;
    members.push_back(&run);
  }
  return transformed(by_values, [&](const auto& entry) {
    SweepGroup group = summarise_group(entry.second.first, entry.second.second);
    if (is_over_folds) list_folds(group, entry.second.second, folds);
    return group;
  });
}

}  // namespace convoy
