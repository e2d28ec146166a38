#include "convoy/run_dir/folder.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <utility>

#include "convoy/base/clock.h"
#include "convoy/base/growing_file.h"
#include "convoy/base/log.h"
#include "convoy/base/process_identity.h"
#include "convoy/base/retry.h"
#include "events.h"

namespace convoy {
namespace {

constexpr int64_t run_format_version = 1;
constexpr const char* summary_file = "summary.json";
constexpr const char* metrics_file = "metrics.jsonl";
constexpr const char* layer_times_file = "layer-times.json";

/// The numbers of the files that are named as path_of(number) would be, rising. This
/// throws where it cannot list them, since starting afresh would be the wrong answer.
std::vector<int64_t> numbered_files(const std::function<Path(int64_t)>& path_of) {
  std::vector<int64_t> numbers;
  const Path folder = path_of(0).parent_path();
  if (!std::filesystem::exists(folder)) return numbers;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const size_t digit = std::min(name.find_first_of("0123456789"), name.size());
    const int64_t number = leading_integer(name.substr(digit));
    if (number > 0 && name == path_of(number).filename()) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

Tree read_versioned(const Path& file) {
  Tree content = read_json_file(file);
  require_known_format(content, file, "run", run_format_version);
  return content;
}

Tree version_table() {
  return Tree::table({{"format_version", run_format_version}});
}

/// Removes what describes only the last start, or what the next one computes again.
void forget_last_start(RunSummary& summary) {
  const auto reset = [](auto&... fields) { ((fields = {}), ...); };
  reset(summary.error, summary.diverged, summary.pause_reason, summary.stopped_early, summary.best,
        summary.best_eval, summary.eval, summary.test, summary.features, summary.gpu,
        summary.transport, summary.instruction_set, summary.seconds_left, summary.phase_seconds,
        summary.used_gpu_bytes, summary.planned_gpu_bytes, summary.planned_gpu_parts);
}

/// Removes what earlier holders of the lock left half written. Other commands may be writing their
/// output to the same folder, from any host.
void remove_pending_records(const Path& folder) {
  for (const Path& entry : entries_of(folder)) {
    const std::optional<PendingName> pending = PendingName::of(entry);
    if (!pending) continue;
    const std::string& name = pending->destination;
    const bool is_record =
        is_among(name, {"job.toml", summary_file, metrics_file, layer_times_file}) ||
        name.ends_with("-classes.json") || name.starts_with("events.out.tfevents.") ||
        (folder.filename() == "samples" && name.starts_with("step-"));
    if (is_record || !pending->writer_lives().value_or(true)) unlink(entry.c_str());
  }
}

/// Null if the line is no record.
Tree metric_record(const std::string& line) {
  try {
    Tree record = parse_json(line, "");
    if (record.get("step").is(Tree::Kind::integer) && record.get("kind").is(Tree::Kind::text)) {
      return record;
    }
  } catch (const InputError&) {  // The caller says where.
  }
  return {};
}

/// Calls visit(line, record). A last line without its end is being written, or was cut off by a
/// crash.
void visit_metric_lines(const Path& path, bool skips_damage,
                        const std::function<void(const std::string&, const Tree&)>& visit) {
  if (!std::filesystem::exists(path)) return;
  std::ifstream file(path);
  int64_t number = 1;
  for (std::string line; std::getline(file, line) && !file.eof(); ++number) {
    if (const Tree record = metric_record(line); !record.is(Tree::Kind::null)) {
      visit(line, record);
      continue;
    }
    const std::string damage = fmt::format("{}:{} is damaged", path, number);
    if (!skips_damage) throw InputError("{}; remove that line, or resume the run", damage);
    log_warning("{}, and is left out", damage);
  }
  if (!file.eof()) fail_to_read(path, std::strerror(errno));
}

}  // namespace

Path RunFolder::checkpoint_path(int64_t step) const {
  return path_ / "checkpoints" / fmt::format("step-{}.h5", step);
}

Path RunFolder::grid_path(int64_t step) const {
  return path_ / "samples" / fmt::format("step-{}.png", step);
}

Path RunFolder::details_path(const std::string& kind) const {
  return path_ / (kind + "-classes.json");
}

Path RunFolder::start_path(int64_t number) const {
  return path_ / "starts" / fmt::format("start-{}.json", number);
}

/// TensorBoard reads files in the order of their names, which hosts' clocks might get wrong.
Path RunFolder::events_path(int64_t start) const {
  return path_ / fmt::format("events.out.tfevents.{:010}.convoy", start);
}

std::vector<int64_t> RunFolder::checkpoint_steps() const {
  return numbered_files([&](int64_t step) { return checkpoint_path(step); });
}

std::vector<int64_t> RunFolder::grid_steps() const {
  return numbered_files([&](int64_t step) { return grid_path(step); });
}

int64_t RunFolder::newest_step() const {
  const std::vector<int64_t> steps = checkpoint_steps();
  return steps.empty() ? 0 : steps.back();
}

RunSummary RunFolder::read_summary() const {
  const Tree stored = read_json_file(path_ / summary_file);
  require_known_format(stored, path_, "run", run_format_version);
  if (stored.integer_or("format_version", 0) > 0) return from_tree<RunSummary>(stored);
  for (const char* name : {"job.toml", summary_file, metrics_file}) {
    std::error_code absent;
    if (!std::filesystem::exists(path_ / name, absent) || newest_step() > 0) continue;
    throw InputError(
        "{} is not a run folder, and training would overwrite its {}; choose another with "
        "--run-dir",
        path_, name);
  }
  return {};
}

void RunFolder::read_metrics(const std::function<void(const Tree&)>& visit) const {
  visit_metric_lines(path_ / metrics_file, false,
                     [&](const std::string& /*line*/, const Tree& record) { visit(record); });
}

std::vector<StartRecord> RunFolder::read_starts() const {
  const auto path_of = [&](int64_t number) { return start_path(number); };
  return transformed(numbered_files(path_of), [&](int64_t number) {
    return from_tree<StartRecord>(read_versioned(path_of(number)));
  });
}

Tree RunFolder::read_details(const std::string& kind) const {
  return read_versioned(details_path(kind));
}

LayerTimes RunFolder::read_layer_times() const {
  const Tree stored = read_versioned(path_ / layer_times_file);
  return stored.has("layers") ? from_tree<LayerTimes>(stored) : LayerTimes();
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
  // First, since half a checkpoint may be what fills the disk.
  for (const char* part : {"checkpoints", "starts"}) remove_pending_files(path_ / part);
  for (const char* part : {".", "samples"}) remove_pending_records(path_ / part);
  start_ = {.number = summary_.starts.value_or(0) + 1, .first_step = step, .began = unix_time()};
  if (step == 0) summary_ = {};
  forget_last_start(summary_);
  update_summary(
      {.state = RunState::running, .step = step, .reached_step = step, .starts = start_->number});
  write_file(path_ / "job.toml", job);
  log_to_file(path_ / "train.log");
  if (step == 0) std::filesystem::remove(path_ / layer_times_file);
  for (const int64_t later : checkpoint_steps()) {
    const Path file = checkpoint_path(later);
    if (later > step) std::filesystem::rename(file, fmt::format("{}.damaged", file));
  }
  summary_.eval = drop_metrics_after(step);
  rewrite_events(step);
  is_training_ = true;
}

/// A step's evaluation comes after its checkpoint, so it is computed again too, as is the test
/// score. A power cut can damage the last lines, which must not keep the run from resuming.
Tree RunFolder::drop_metrics_after(int64_t step) const {
  GrowingFile kept(path_ / metrics_file);
  Tree eval;
  visit_metric_lines(path_ / metrics_file, true, [&](const std::string& line, const Tree& record) {
    const std::string& kind = record.at("kind").text();
    if (kind != "test" && record.at("step").integer() <= (kind == "train" ? step : step - 1)) {
      kept.add(line + '\n');
      if (kind == "eval") eval = record;
    } else if (kind == "eval" || kind == "test") {
      std::filesystem::remove(details_path(kind));
    }
  });
  kept.publish();
  for (const char* key : {"step", "kind", "epoch"}) eval.erase(key);
  return eval;
}

/// Appending would leave the dropped steps, and perhaps half a record, to each reader's mercy.
void RunFolder::rewrite_events(int64_t step) const {
  const int64_t own = start_->number;
  const std::vector<int64_t> earlier = numbered_files([&](int64_t n) { return events_path(n); });
  EventTimes times(earlier.empty() ? Path() : events_path(earlier.back()));
  GrowingFile events(events_path(own));
  events.add(opening_events(times.time_of(1)));

  const std::vector<int64_t> grids = grid_steps();
  auto grid = grids.begin();
  const auto add_grids_before = [&](int64_t end) {
    for (; grid != grids.end() && *grid < end; ++grid) {
      events.add(grid_event(times.time_of(*grid), *grid, read_file(grid_path(*grid))));
    }
  };
  read_metrics([&](const Tree& record) {
    const int64_t logged = record.at("step").integer();
    add_grids_before(logged);
    events.add(metrics_event(times.time_of(logged), record));
  });
  add_grids_before(step);
  events.publish();
  for (const int64_t start : earlier) {
    if (start != own) std::filesystem::remove(events_path(start));
  }
}

void RunFolder::write(const std::function<void()>& action) const {
  const auto checked = [&] {
    lock().require_held();
    action();
  };
  if (!is_training_) return checked();
  retry_writing(checked);
}

void RunFolder::add_event(const std::string& event) const {
  write([&] { append_file(events_path(start_->number), event); });
}

void RunFolder::add_metrics(const Tree& record) const {
  write([&] { append_file(path_ / metrics_file, to_json(record) + '\n'); });
  add_event(metrics_event(unix_time(), record));
}

void RunFolder::flush_metrics() const {
  write([&] { flush_to_disk(path_ / metrics_file); });
}

void RunFolder::add_grid(int64_t step, const std::function<void(const Path&)>& write_png) const {
  write([&] { write_png(grid_path(step)); });
  add_event(grid_event(unix_time(), step, read_file(grid_path(step))));
}

void RunFolder::write_details(const std::string& kind, int64_t step, const Tree& details) const {
  if (details.keys().empty()) return;
  // The tables are joined as text, since a copy of a confusion matrix can take megabytes.
  std::string text = to_json(Tree::table({{"format_version", run_format_version}, {"step", step}}));
  text.back() = ',';
  write([&] {
    write_file(details_path(kind), fmt::format("{}{}\n", text, to_json(details).substr(1)));
  });
}

void RunFolder::write_layer_times(LayerTimes times) const {
  times.start = start_->number;
  write([&] { write_json_file(path_ / layer_times_file, to_tree(times, version_table())); });
}

void RunFolder::update_summary(const RunSummary& changes) {
  summary_.format_version = run_format_version;
  summary_.merge(changes);
  write([&] { write_json_file(path_ / summary_file, to_tree(summary_)); });
  if (!start_) return;
  const std::string before = to_json(to_tree(*start_));
  start_->summary.merge(changes);
  if (to_json(to_tree(*start_)) == before) return;
  start_->updated = unix_time();
  write([&] { write_json_file(start_path(start_->number), to_tree(*start_, version_table())); });
}

void RunFolder::set_diverged(bool has_diverged) {
  summary_.diverged = has_diverged ? std::optional(true) : std::nullopt;
  update_summary({});
}

void RunFolder::set_state(RunState state, const std::string& error) {
  is_training_ = false;
  summary_.error.reset();
  if (state == RunState::queued) summary_.diverged.reset();
  update_summary({.state = state,
                  .error = error.empty() ? std::nullopt : std::optional(error),
                  .step = summary_.step.value_or(0),
                  .starts = summary_.starts.value_or(0)});
}

void RunFolder::mark_failed(const std::string& message) noexcept {
  try {
    if (start_) set_state(RunState::failed, message);
  } catch (const std::exception&) {  // Most likely this is the very error being reported.
  }
}

void RunFolder::prune_checkpoints(int64_t count, const std::vector<int64_t>& spared) const {
  const std::vector<int64_t> steps = checkpoint_steps();
  for (int64_t i = 0; i < std::ssize(steps) - count; ++i) {
    if (is_among(steps[i], spared)) continue;
    write([file = checkpoint_path(steps[i])] {
      std::error_code error;
      std::filesystem::remove(file, error);
      if (error) throw WriteError("cannot remove {}: {}", file, error.message());
    });
  }
}

}  // namespace convoy
