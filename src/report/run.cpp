#include <algorithm>
#include <set>

#include "convoy/run_dir/folder.h"
#include "sections.h"

namespace convoy::report {
namespace {

void add_record(Run& run, const Tree& record) {
  const int64_t step = record.at("step").integer();
  const std::string& kind = record.at("kind").text();
  run.last_step = std::max(run.last_step, step);
  for (const std::string& key : record.keys()) {
    if (key == "step" || key == "kind" || key == "epoch" || key == "samples") continue;
    if (!is_among(key, run.metrics)) run.metrics.push_back(key);
    run.curves[{kind, key}].add(step, record.real_or(key, NAN));
  }
}

Run read_run(const RunHistory& history, size_t index) {
  const RunStatus& status = history.status;
  const RunFolder folder(status.run);
  const Path job_file = status.run / "job.toml";
  Run run{
      {"", status.run, status.state, status.summary, folder.read_layer_times(), history.attempts},
      index,
      history.unrecorded_starts};
  if (std::filesystem::exists(job_file)) run.job = read_file(job_file);
  if (Tree& test = run.summary.test; test.is(Tree::Kind::table) && !test.has("step")) {
    // A score without a step is the last checkpoint's.
    test.set("step", to_tree(run.summary.step));
  }
  for (const Attempt& attempt : run.history) {
    const Tree seconds = attempt.start ? attempt.start->summary.phase_seconds : Tree();
    for (const std::string& phase : seconds.keys()) {
      run.phase_seconds.set(phase, run.phase_seconds.real_or(phase, 0) + seconds.real_or(phase, 0));
    }
  }
  run.last_step = run.summary.reached_step.value_or(0);
  folder.read_metrics([&](const Tree& record) { add_record(run, record); });
  return run;
}

/// The last `count` parts of the run's path.
std::string path_ending(const Run& run, size_t count) {
  std::vector<std::string> parts = split(whole_path(run.run).string(), '/');
  if (count < parts.size()) parts.erase(parts.begin(), parts.end() - static_cast<int64_t>(count));
  return join(parts, "/");
}

/// All names are equally many parts long, so that they read alike.
void name_runs(Runs& runs) {
  std::set<std::string> names;
  for (size_t parts = 1; names.size() < runs.size(); ++parts) {
    names.clear();
    for (Run& run : runs) names.insert(run.name = path_ending(run, parts));
  }
}

}  // namespace

Path whole_path(const Path& folder) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(folder));
}

const Curve* Run::curve(const std::string& kind, const std::string& metric) const {
  const auto found = curves.find({kind, metric});
  return found != curves.end() ? &found->second : nullptr;
}

Runs read_runs(const std::vector<Path>& folders) {
  Runs runs;
  std::set<std::string> seen;
  for (const Path& folder : folders) {
    for (const RunHistory& history : find_histories(folder)) {
      if (!seen.insert(whole_path(history.status.run)).second) continue;
      runs.push_back(read_run(history, runs.size()));
    }
  }
  name_runs(runs);
  return runs;
}

}  // namespace convoy::report
