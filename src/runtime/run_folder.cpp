#include "convoy/runtime/run_folder.h"

#include <algorithm>
#include <cstdlib>

#include "convoy/base/error.h"
#include "convoy/base/log.h"

namespace convoy {
namespace {

constexpr int64_t run_format_version = 1;
constexpr const char* summary_file = "summary.json";
constexpr const char* metrics_file = "metrics.jsonl";

/// The earlier summary, or an empty table for a new run.
Tree read_summary(const Path& folder, bool has_checkpoint) {
  const Path path = folder / summary_file;
  Tree summary = std::filesystem::exists(path) ? parse_json(read_file(path), path) : Tree::table();
  if (const Tree* version = summary.find("format_version")) {
    if (version->integer() <= run_format_version) return summary;
    throw InputError(cat(folder, " has run format ", version->integer(),
                         ", but this convoy reads up", " to ", run_format_version,
                         "; use a newer convoy"));
  }
  for (const char* name : {"job.toml", summary_file, metrics_file}) {
    if (has_checkpoint || !std::filesystem::exists(folder / name)) continue;
    throw InputError(cat(folder, " is not a run folder, and training would overwrite its ", name,
                         "; choose another with --run-dir"));
  }
  return Tree::table();
}

}  // namespace

Path RunFolder::checkpoint_path(int64_t step) const {
  return path_ / "checkpoints" / cat("step-", step, ".h5");
}

std::vector<int64_t> RunFolder::checkpoint_steps() const {
  std::vector<int64_t> steps;
  const Path folder = path_ / "checkpoints";
  if (!std::filesystem::exists(folder)) return steps;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const int64_t step =
        name.starts_with("step-") ? std::strtoll(name.c_str() + 5, nullptr, 10) : 0;
    if (step > 0 && name == checkpoint_path(step).filename()) steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

void RunFolder::begin(const std::string& job, int64_t step) {
  Tree summary = read_summary(path_, step > 0);
  const int64_t starts = summary.find("starts") != nullptr ? summary.at("starts").integer() : 0;
  if (step == 0) summary = Tree::table();
  for (const char* outdated : {"error", "eval", "test", "gpu", "transport", "instruction_set"})
    summary.erase(outdated);
  make_folder(path_);
  summary_ = summary;
  update_summary(Tree::table({{"format_version", run_format_version},
                              {"state", "running"},
                              {"step", step},
                              {"starts", starts + 1}}));
  write_file(path_ / "job.toml", job);
  log_to_file(path_ / "train.log");
  drop_metrics_after(step);
}

/// A step's evaluation comes after its checkpoint, so it is computed again too.
void RunFolder::drop_metrics_after(int64_t step) const {
  const Path path = path_ / metrics_file;
  std::vector<std::string> lines =
      split(std::filesystem::exists(path) ? read_file(path) : "", '\n');
  lines.pop_back();  // empty, or cut off by a crash
  std::string kept;
  for (const std::string& line : lines) {
    const Tree record = parse_json(line, path);
    const int64_t last = record.at("kind").text() == "train" ? step : step - 1;
    if (record.at("step").integer() <= last) kept += line + '\n';
  }
  write_file(path, kept);
}

void RunFolder::add_metrics(const Tree& record) const {
  append_file(path_ / metrics_file, to_json(record) + '\n');
}

void RunFolder::update_summary(const Tree& fields) {
  for (const std::string& key : fields.keys()) summary_.set(key, fields.at(key));
  write_file(path_ / summary_file, to_json(summary_, true) + '\n');
}

void RunFolder::mark_failed(const std::string& message) noexcept {
  try {
    if (summary_.is(Tree::Kind::null)) return;
    update_summary(Tree::table({{"state", "failed"}, {"error", message}}));
  } catch (const std::exception&) {  // Most likely this is the very error being reported.
  }
}

void RunFolder::prune_checkpoints(int64_t count) const {
  const std::vector<int64_t> steps = checkpoint_steps();
  for (int64_t i = 0; i < std::ssize(steps) - count; ++i) {
    std::filesystem::remove(checkpoint_path(steps[i]));
  }
}

}  // namespace convoy
