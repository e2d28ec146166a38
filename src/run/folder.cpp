#include "convoy/run/folder.h"

#include <unistd.h>

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"

namespace convoy {
namespace {

constexpr int64_t run_format_version = 1;
constexpr const char* summary_file = "summary.json";
constexpr const char* metrics_file = "metrics.jsonl";

}  // namespace

Path RunFolder::checkpoint_path(int64_t step) const {
  return path_ / "checkpoints" / cat("step-", step, ".h5");
}

Path RunFolder::grid_path(int64_t step) const {
  return path_ / "samples" / cat("step-", step, ".png");
}

std::vector<int64_t> RunFolder::checkpoint_steps() const {
  std::vector<int64_t> steps;
  const Path folder = path_ / "checkpoints";
  if (!std::filesystem::exists(folder)) return steps;
  // This throws where it cannot list them, since starting afresh would be the wrong answer.
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const int64_t step = name.starts_with("step-") ? leading_integer(name.substr(5)) : 0;
    if (step > 0 && name == checkpoint_path(step).filename()) steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

int64_t RunFolder::newest_step() const {
  const std::vector<int64_t> steps = checkpoint_steps();
  return steps.empty() ? 0 : steps.back();
}

Tree RunFolder::read_summary() const {
  Tree summary = read_json_file(path_ / summary_file);
  if (const int64_t version = summary.integer_or("format_version", 0); version > 0) {
    if (version > run_format_version)
      throw NewerFormatError(path_, "run", version, run_format_version);
    return summary;
  }
  for (const char* name : {"job.toml", summary_file, metrics_file}) {
    std::error_code absent;
    if (!std::filesystem::exists(path_ / name, absent) || newest_step() > 0) continue;
    throw InputError(cat(path_, " is not a run folder, and training would overwrite its ", name,
                         "; choose another with --run-dir"));
  }
  return Tree::table();
}

void RunFolder::claim(const std::string& scheduler_job) {
  std::error_code absent;
  for (Path folder = path_; folder.has_relative_path() && !std::filesystem::exists(folder, absent);
       folder = folder.parent_path()) {
    made_.push_back(folder);
  }
  make_folder(path_);
  lock_.emplace(path_, scheduler_job);
  summary_ = read_summary();
}

void RunFolder::release() noexcept {
  lock_.reset();
  for (const Path& folder : made_) rmdir(folder.c_str());
  made_.clear();
}

void RunFolder::begin(const std::string& job, int64_t step) {
  const int64_t starts = summary_.integer_or("starts", 0);
  if (step == 0) summary_ = Tree::table();
  for (const char* outdated :
       {"error", "diverged", "pause_reason", "stopped_early", "best", "eval", "test", "gpu",
        "transport", "instruction_set", "seconds_left", "features"}) {
    summary_.erase(outdated);
  }
  update_summary(Tree::table({{"format_version", run_format_version},
                              {"state", "running"},
                              {"step", step},
                              {"reached_step", step},
                              {"starts", starts + 1}}));
  has_begun_ = true;
  write_file(path_ / "job.toml", job);
  log_to_file(path_ / "train.log");
  remove_pending_files(path_);
  remove_pending_files(path_ / "checkpoints");
  remove_pending_files(path_ / "samples");
  for (const int64_t later : checkpoint_steps()) {
    const Path file = checkpoint_path(later);
    if (later > step) std::filesystem::rename(file, cat(file, ".damaged"));
  }
  if (const Tree eval = drop_metrics_after(step); !eval.is(Tree::Kind::null)) {
    summary_.set("eval", eval);
  }
}

/// A step's evaluation comes after its checkpoint, so it is computed again too.
Tree RunFolder::drop_metrics_after(int64_t step) const {
  const Path path = path_ / metrics_file;
  std::vector<std::string> lines =
      split(std::filesystem::exists(path) ? read_file(path) : "", '\n');
  lines.pop_back();  // empty, or cut off by a crash
  std::string kept;
  Tree eval;
  for (const std::string& line : lines) {
    const Tree record = parse_json(line, path);
    const std::string& kind = record.at("kind").text();
    if (record.at("step").integer() > (kind == "train" ? step : step - 1)) continue;
    kept += line + '\n';
    if (kind == "eval") eval = record;
  }
  write_file(path, kept);
  for (const char* key : {"step", "kind", "epoch"}) eval.erase(key);
  return eval;
}

void RunFolder::add_metrics(const Tree& record) const {
  lock().require_held();
  append_file(path_ / metrics_file, to_json(record) + '\n');
}

void RunFolder::update_summary(const Tree& fields) {
  lock().require_held();
  summary_.merge(fields);
  write_json_file(path_ / summary_file, summary_);
}

void RunFolder::set_state(const std::string& state, const std::string& error) {
  summary_.erase("error");
  if (state == "queued") summary_.erase("diverged");
  if (!error.empty()) summary_.set("error", error);
  update_summary(Tree::table({{"format_version", run_format_version},
                              {"state", state},
                              {"step", summary_.integer_or("step", 0)},
                              {"starts", summary_.integer_or("starts", 0)}}));
}

void RunFolder::mark_failed(const std::string& message) noexcept {
  try {
    if (has_begun_) set_state("failed", message);
  } catch (const std::exception&) {  // Most likely this is the very error being reported.
  }
}

void RunFolder::prune_checkpoints(int64_t count, const std::vector<int64_t>& spared) const {
  lock().require_held();
  const std::vector<int64_t> steps = checkpoint_steps();
  for (int64_t i = 0; i < std::ssize(steps) - count; ++i) {
    if (std::ranges::count(spared, steps[i]) == 0)
      std::filesystem::remove(checkpoint_path(steps[i]));
  }
}

}  // namespace convoy
