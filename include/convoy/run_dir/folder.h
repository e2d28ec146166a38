// The files of one run; docs/format-reference.md describes them. Anyone may read, and whoever has
// claimed the folder may write.
#pragma once

#include <functional>
#include <vector>

#include "convoy/base/metric_names.h"
#include "convoy/run_dir/lock.h"
#include "convoy/run_dir/records.h"

namespace convoy {

/// Whether the value `a` of a metric beats `b`.
inline bool is_better(const std::string& metric, double a, double b) {
  return is_cost(metric).value_or(false) ? a < b : a > b;
}

class RunFolder {
 public:
  explicit RunFolder(Path path) : path_(std::move(path)) {}
  ~RunFolder() { release(); }

  const Path& path() const { return path_; }
  Path checkpoint_path(int64_t step) const;
  Path grid_path(int64_t step) const;
  Path details_path(const std::string& kind) const;

  /// The steps that have such a file, in rising order.
  std::vector<int64_t> checkpoint_steps() const;
  std::vector<int64_t> grid_steps() const;

  /// The step of the newest checkpoint, or 0 if there is none.
  int64_t newest_step() const;

  /// It is empty for a new run. Throws InputError for a folder whose files are not a run's.
  RunSummary read_summary() const;

  /// Visits each whole line of metrics.jsonl, and keeps none. Throws InputError for a damaged one.
  void read_metrics(const std::function<void(const Tree&)>& visit) const;

  /// The records of the run's starts, oldest first. A start by an earlier convoy has none.
  std::vector<StartRecord> read_starts() const;

  /// These are empty where nothing was written.
  Tree read_details(const std::string& kind) const;
  LayerTimes read_layer_times() const;

  /// Makes the folder and locks it; see RunLock.
  void claim(const std::string& scheduler_job = "");

  /// A folder that claim() made goes again if nothing was written to it.
  void release() noexcept;

  const RunLock& lock() const { return lock_.value(); }

  /// Starts or resumes a run at `step`: writes the job, opens the log, counts the start, sets later
  /// checkpoints aside as damaged, and drops the metrics that will be computed again. From then on,
  /// and until set_state(), a write that fails is retried.
  void begin(const std::string& job, int64_t step);

  /// These two also add a TensorBoard event. `write_png` is given grid_path(step).
  void add_metrics(const Tree& record) const;
  void add_grid(int64_t step, const std::function<void(const Path&)>& write_png) const;

  /// Call it before a checkpoint, so that a power cut leaves no gap in the metrics up to it.
  void flush_metrics() const;

  /// Stores the metrics by class of an evaluation, if it has any. `kind` is "eval", "best" or
  /// "test".
  void write_details(const std::string& kind, int64_t step, const Tree& details) const;

  void write_layer_times(LayerTimes times) const;

  /// Merges `changes` into summary.json, and after begin() also into this start's record.
  void update_summary(const RunSummary& changes);
  const RunSummary& summary() const { return summary_; }

  /// No job follows a run that has diverged.
  void set_diverged(bool has_diverged);

  /// Sets the state of a run that is not training. `error` may be empty.
  void set_state(RunState state, const std::string& error = "");

  /// Records the error, if the run has begun and the folder can still be written to.
  void mark_failed(const std::string& message) noexcept;

  /// Removes all but the newest `count` and those of the steps `spared`.
  void prune_checkpoints(int64_t count, const std::vector<int64_t>& spared) const;

 private:
  Path start_path(int64_t number) const;
  Path events_path(int64_t start) const;

  /// Returns the last evaluation that stays, or null.
  Tree drop_metrics_after(int64_t step) const;

  /// Replaces earlier starts' event files with one of the metrics, and the grids before `step`.
  void rewrite_events(int64_t step) const;

  void add_event(const std::string& event) const;

  /// Checks that the lock is still held, and calls `action`, which must be safe to repeat.
  void write(const std::function<void()>& action) const;

  Path path_;
  std::vector<Path> made_;  // The folders that claim() made, innermost first.
  std::optional<RunLock> lock_;
  RunSummary summary_;
  std::optional<StartRecord> start_;  // It is set by begin().
  bool is_training_ = false;
};

}  // namespace convoy
