// A sweep's index, and its ranking.
#include <algorithm>
#include <cmath>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/base/outage.h"
#include "convoy/cluster/status.h"
#include "convoy/run_dir/folder.h"
#include "run_status.h"

namespace convoy {
namespace {

constexpr int64_t sweep_format_version = 1;
constexpr const char* sweep_file = "sweep.json";
constexpr const char* seed_key = "train.seed";

/// What the runs choose their best checkpoints by.
std::string ranking_metric(const std::vector<Tree>& runs) {
  for (const Tree& run : runs) {
    if (run.has("best")) return run.at("best").at("metric").text();
  }
  const auto has_accuracy = [](const Tree& run) { return run.get("eval").has("accuracy"); };
  const auto has_loss = [](const Tree& run) { return run.get("eval").has("loss"); };
  return std::ranges::any_of(runs, has_loss) && std::ranges::none_of(runs, has_accuracy)
             ? "loss"
             : "accuracy";
}

/// The score is that of the checkpoint that other commands use: the best, or else the last.
void add_score(Tree& run, const std::string& metric) {
  const Tree& best = run.get("best");
  const Tree score = best.text_or("metric", "") == metric
                         ? best.at("value")
                         : run.get(best.has("step") ? "best_eval" : "eval").get(metric);
  if (!score.is(Tree::Kind::null)) run.set("score", score);
}

/// Those without the key come last.
void rank_by(std::vector<Tree>& rows, const char* key, const std::string& metric) {
  std::stable_sort(rows.begin(), rows.end(), [&](const Tree& a, const Tree& b) {
    if (!a.has(key) || !b.has(key)) return a.has(key) && !b.has(key);
    return is_better(metric, a.at(key).real(), b.at(key).real());
  });
}

/// Gives each run its `score`, puts the best first, and returns the metric.
std::string rank_runs(std::vector<Tree>& runs) {
  std::string metric = ranking_metric(runs);
  for (Tree& run : runs) add_score(run, metric);
  rank_by(runs, "score", metric);
  return metric;
}

/// Test data chooses no point, unless the job has it choose checkpoints too.
bool is_only_tested(const Tree& run) {
  const Tree& is_test = run.get("eval_is_test");
  return is_test.is(Tree::Kind::boolean) && is_test.boolean() && run.has("score") &&
         !run.has("best");
}

/// A key in which the points differ, and which defines the `metric`, so that its values cannot be
/// compared. Empty if there is none.
std::string swept_key_defining(const std::string& metric, const std::vector<Tree>& runs) {
  std::vector<std::string> keys;
  if (metric.starts_with("reconstruction")) keys = {"task.loss"};
  if (metric == "loss") {
    keys = {"task.loss", "task.beta", "task.label_smoothing", "task.class_weights",
            "task.adversarial_weight"};
  }
  for (const std::string& key : keys) {
    std::set<std::string> values;
    for (const Tree& run : runs) values.insert(to_json(run.at("values").get(key)));
    if (values.size() > 1) return key;
  }
  return "";
}

/// Why the first of the ranked `runs` is not the best; empty if it is.
std::string reason_for_no_best(const std::string& metric, const std::vector<Tree>& runs) {
  if (runs.empty() || !runs[0].has("score")) return "none has been evaluated";
  if (std::ranges::any_of(runs, is_only_tested)) {
    return "it was evaluated on test data, which must not choose its best point; sweep with a "
           "validation split"
           " as 'eval'";
  }
  const std::string key = swept_key_defining(metric, runs);
  if (key.empty()) return "";
  return fmt::format(
      "it varies {}, so its points' {} cannot be compared; set train.select_by to a figure that "
      "they share, and repeat each point's train command",
      key, metric);
}

Tree summarise_seeds(const Tree& values, const std::vector<double>& scores) {
  Tree group = Tree::table({{"values", values}, {"runs", scores.size()}});
  const auto count = static_cast<double>(scores.size());
  double mean = 0;
  double squares = 0;
  for (const double score : scores) mean += score / count;
  for (const double score : scores) squares += (score - mean) * (score - mean);
  if (count > 0) group.set("mean", mean);
  if (count > 1) group.set("deviation", std::sqrt(squares / (count - 1)));
  return group;
}

/// Over finished runs that differ only in their seed.
std::vector<Tree> group_by_seed(const std::vector<Tree>& runs) {
  std::map<std::string, std::pair<Tree, std::vector<double>>> scores;
  for (const Tree& run : runs) {
    Tree values = run.at("values");
    values.erase(seed_key);
    auto& group = scores[to_json(values)];
    group.first = values;
    if (run.at("state").text() == "done" && run.has("score")) {
      group.second.push_back(run.at("score").real());
    }
  }
  std::vector<Tree> groups;
  groups.reserve(scores.size());
  for (const auto& [name, group] : scores)
    groups.push_back(summarise_seeds(group.first, group.second));
  return groups;
}

std::string state_of_all(const Tree& counts) {
  for (const char* state : {"running", "queued", "failed", "cancelled", "paused"}) {
    if (counts.has(state)) return state;
  }
  return "done";
}

}  // namespace

bool is_sweep_folder(const Path& folder) {
  return is_present(folder / sweep_file);
}

std::vector<SweepPoint> read_sweep(const Path& root) {
  const Tree index = read_json_file(root / sweep_file);
  if (const int64_t version = index.integer_or("format_version", 0);
      version > sweep_format_version) {
    throw NewerFormatError(root, "sweep", version, sweep_format_version);
  }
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

Path best_point(const Path& root) {
  std::vector<Tree> runs;
  for (const SweepPoint& point : read_sweep(root)) {
    Tree& run = runs.emplace_back(RunFolder(root / point.name).read_summary());
    run.merge(Tree::table({{"point", point.name}, {"values", point.values}}));
  }
  const std::string metric = rank_runs(runs);
  if (const std::string reason = reason_for_no_best(metric, runs); !reason.empty()) {
    throw InputError(
        "the sweep {} has no best point, since {}. To use one point, give its folder, which convoy "
        "status lists",
        root, reason);
  }
  const auto is_done = [](const Tree& run) { return run.text_or("state", "") == "done"; };
  const std::string& point = runs[0].at("point").text();
  log_info("the best point of {} is {}, with {} {:.4f}; {} of {} have finished", root, point,
           metric, runs[0].at("score").real(), std::ranges::count_if(runs, is_done),
           count_of(std::ssize(runs), "point"));
  return root / point;
}

Tree sweep_status(std::vector<Tree> runs) {
  Tree counts = Tree::table();
  Tree jobs = Tree::table();
  for (const Tree& run : runs) {
    const std::string& state = run.at("state").text();
    counts.set(state, counts.integer_or(state, 0) + 1);
    for (const Tree& job : run.at("jobs").items()) jobs.set(job.at("id").text(), job);
  }
  const std::string metric = rank_runs(runs);
  const bool has_best = reason_for_no_best(metric, runs).empty();
  std::vector<Tree> groups = group_by_seed(runs);
  rank_by(groups, "mean", metric);
  return Tree::table({{"state", state_of_all(counts)},
                      {"counts", counts},
                      {"jobs", Tree::list_of(jobs.items())},
                      {"metric", metric},
                      {"best_point", has_best ? runs[0].at("point") : Tree()},
                      {"points", Tree::list_of(runs)},
                      {"groups", Tree::list_of(groups)}});
}

}  // namespace convoy
