#include <algorithm>
#include <set>

#include "convoy/cluster/status.h"
#include "convoy/data/fingerprint.h"
#include "run_checks.h"

namespace convoy {
namespace {

/// A point that has results, or is training. One that failed before its first checkpoint binds
/// nobody, so that a mistake in the job file can be put right.
bool has_begun(const RunFolder& folder) {
  return std::filesystem::exists(folder.path() / "job.toml") &&
         (folder.newest_step() > 0 || is_live(RunLock::look(folder.path())));
}

/// The point's values for the keys that start with one of the `prefixes`, in any order.
std::set<std::string> choices_of(const SweepPoint& point,
                                 const std::vector<std::string>& prefixes) {
  std::set<std::string> choices;
  for (const std::string& key : point.values.keys()) {
    const auto starts_key = [&](const std::string& prefix) { return key.starts_with(prefix); };
    if (std::ranges::any_of(prefixes, starts_key))
      choices.insert(fmt::format("{}={}", key, to_json(point.values.at(key))));
  }
  return choices;
}

/// Points that agree in these have the same rows.
std::set<std::string> data_choices_of(const SweepPoint& point, const TaskSpec& task) {
  std::vector<std::string> prefixes{"data.train", "data.eval", "data.fold", "task.type"};
  for (const std::string& key : task.data_keys) prefixes.push_back("task." + key);
  if (task.reads_text()) prefixes.emplace_back("train.batch");
  return choices_of(point, prefixes);
}

/// Points that agree in these and in their data have the same layers, but for a default `tile`.
std::set<std::string> network_choices_of(const SweepPoint& point) {
  return choices_of(point, {"networks.", "blocks."});
}

Tree recorded_job_in(const RunFolder& folder) {
  const Path file = folder.path() / "job.toml";
  return parse_toml(read_file(file), file);
}

std::vector<std::string> differences_in_networks(const RunFolder& folder, const JobSpec& job) {
  return filtered(differences_from_record(recorded_job_in(folder), job), [](const auto& line) {
    return line.starts_with("networks.") && !contains(line, ".tile was ");
  });
}

Tree fingerprints_of(const TrainingData& data, const std::string& train) {
  return Tree::table(
      {{"train", train}, {"eval", data.eval != nullptr ? fingerprint(*data.eval) : "absent"}});
}

/// Without the summary's record, a checkpoint still knows the training data.
Tree recorded_fingerprints(const RunFolder& folder) {
  Tree recorded = folder.read_summary().fingerprints;
  if (recorded.has("train")) return recorded;
  const std::optional<CheckpointHeader> header = newest_header(folder);
  return header ? Tree::table({{"train", header->data}}) : Tree::table();
}

std::vector<std::string> differences_in_data(const RunFolder& folder, const Tree& fingerprints) {
  const Tree recorded = recorded_fingerprints(folder);
  std::vector<std::string> found;
  for (const std::string& key : recorded.keys()) {
    const std::string now = fingerprints.text_or(key, "");
    if (is_same_data(recorded.at(key).text(), now)) continue;
    found.push_back(fmt::format("data.{} was {} and is now {}", key, recorded.at(key).text(), now));
  }
  return found;
}

void require_none(const std::vector<std::string>& differences, const RunFolder& point) {
  if (differences.empty()) return;
  throw InputError(
      "the sweep's point {} was trained with another job or other data, so the points could not be "
      "ranked together; give this sweep its own folder with --run-dir, remove that point's folder, "
      "or undo the changes:\n  {}",
      point.path(), join_first(differences, "\n  "));
}

/// Builds the job that the file now gives for the point: as a resume of it would, or with today's
/// defaults if the sweep `adds_points`, since the new ones get those.
std::vector<std::string> differences_in_point(const JobSource& source, const SweepPoint& point,
                                              const RunFolder& folder, bool adds_points) {
  Tree recorded = recorded_job_in(folder);
  try {
    JobSpec job = adds_points ? source.load(point, "") : source.load(point);
    choose_init_checkpoint(job, recorded);
    const Workload workload(std::move(job));
    const std::optional<CheckpointHeader> header = newest_header(folder);
    if (header) follow_moved_init(recorded, workload.job(), *header);
    std::vector<std::string> found = differences_from_record(recorded, workload.job());
    const TrainingData& data = workload.data();
    const std::string train =
        header ? fingerprint_to_resume(*header, folder, *data.train) : fingerprint(*data.train);
    append(found, differences_in_data(folder, fingerprints_of(data, train)));
    return found;
  } catch (const InputError& error) {
    return {fmt::format("the job file no longer works with that point's values: {}", error.what())};
  }
}

}  // namespace

void require_same_sweep(const JobSource& source, const Path& root, const std::string& except) {
  const std::vector<SweepPoint>& listed = source.sweep().points;
  if (listed.empty()) return;
  const TaskSpec task = source.load(source.points()[0]).task;
  const bool adds_points = std::ranges::any_of(source.points(), [&](const SweepPoint& point) {
    return RunFolder(root / point.name).newest_step() == 0;
  });
  // Each point was compared when it began, so one stands for all that have its data.
  std::set<std::set<std::string>> compared;
  for (const SweepPoint& point : read_sweep(root)) {
    const RunFolder folder(root / point.name);
    if (point.name == except || !has_begun(folder)) continue;
    if (compared.insert(data_choices_of(point, task)).second)
      require_none(differences_in_point(source, point, folder, adds_points), folder);
  }
}

Tree require_like_other_points(const Workload& workload, const std::string& train,
                               const Path& folder) {
  const Path whole = std::filesystem::canonical(folder);
  const std::vector<SweepPoint> points = read_sweep(whole.parent_path());
  const auto own = std::ranges::find(points, whole.filename().string(), &SweepPoint::name);
  if (own == points.end()) return {};
  Tree fingerprints = fingerprints_of(workload.data(), train);
  const TaskSpec& task = workload.job().task;
  for (const SweepPoint& point : points) {
    const RunFolder other(whole.parent_path() / point.name);
    if (point.name == own->name || data_choices_of(point, task) != data_choices_of(*own, task) ||
        !has_begun(other)) {
      continue;
    }
    require_none(differences_in_data(other, fingerprints), other);
    if (network_choices_of(point) != network_choices_of(*own)) continue;
    require_none(differences_in_networks(other, workload.job()), other);
    break;  // It was compared with the rest when it began.
  }
  return fingerprints;
}

}  // namespace convoy
