#include "run.h"

#include <algorithm>
#include <set>

#include "convoy/base/error.h"
#include "convoy/run_dir/folder.h"

namespace convoy::report {
namespace {

void add_record(Run& run, const Tree& record) {
  const int64_t step = record.at("step").integer();
  const std::string& kind = record.at("kind").text();
  run.last_step = std::max(run.last_step, step);
  for (const std::string& key : record.keys()) {
    if (key == "step" || key == "kind" || key == "epoch" || key == "samples") continue;
    if (std::ranges::count(run.figures, key) == 0) run.figures.push_back(key);
    run.curves[{kind, key}].add(step, record.real_or(key, NAN));
  }
}

Run read_run(RunHistory history, size_t index) {
  const RunFolder folder(history.folder);
  const Path job_file = folder.path() / "job.toml";
  Run run{.index = index,
          .history = std::move(history),
          .summary = folder.read_summary(),
          .job = std::filesystem::exists(job_file) ? read_file(job_file) : ""};
  if (Tree* test = run.summary.find("test"); test != nullptr && !test->has("step")) {
    test->set("step", run.summary.at("step"));  // A score without a step is the last checkpoint's.
  }
  run.last_step = run.summary.integer_or("reached_step", 0);
  folder.read_metrics([&](const Tree& record) { add_record(run, record); });
  return run;
}

Path whole_path(const Path& folder) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(folder));
}

/// The last `count` parts of the run's path.
std::string path_ending(const Run& run, size_t count) {
  std::vector<std::string> parts = split(whole_path(run.history.folder).string(), '/');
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

const Curve* Run::curve(const std::string& kind, const std::string& figure) const {
  const auto found = curves.find({kind, figure});
  return found != curves.end() ? &found->second : nullptr;
}

Tree Run::phase_seconds() const {
  Tree sums = Tree::table();
  for (const Tree& attempt : history.attempts) {
    const Tree& seconds = attempt.get("phase_seconds");
    for (const std::string& phase : seconds.keys()) {
      sums.set(phase, sums.real_or(phase, 0) + seconds.real_or(phase, 0));
    }
  }
  return sums;
}

Runs read_runs(const std::vector<Path>& folders) {
  Runs runs;
  std::set<std::string> seen;
  for (const Path& folder : folders) {
    for (RunHistory& history : find_histories(folder)) {
      if (!seen.insert(whole_path(history.folder)).second) continue;
      runs.push_back(read_run(std::move(history), runs.size()));
    }
  }
  name_runs(runs);
  return runs;
}

}  // namespace convoy::report
