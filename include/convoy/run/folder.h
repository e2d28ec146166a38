// The files of one run; docs/run-folder.md describes them. Anyone may read, and whoever has claimed
// the folder may write.
#pragma once

#include <vector>

#include "convoy/run/lock.h"

namespace convoy {

/// Whether the value `a` of a metric beats `b`.
inline bool is_better(const std::string& metric, double a, double b) {
  const bool is_cost = metric.ends_with("loss") || metric.ends_with("_distance") ||
                       metric == "mae" || metric == "mse" || metric == "perplexity" ||
                       metric == "reconstruction" || metric == "kl";
  return is_cost ? a < b : a > b;
}

class RunFolder {
 public:
  explicit RunFolder(Path path) : path_(std::move(path)) {}
  ~RunFolder() { release(); }

  const Path& path() const { return path_; }
  Path checkpoint_path(int64_t step) const;

  Path grid_path(int64_t step) const;
  /// In rising order.
  std::vector<int64_t> checkpoint_steps() const;

  /// The newest checkpoint's, or 0.
  int64_t newest_step() const;

  /// An empty table for a new run. Refuses a folder whose files are not a run's.
  Tree read_summary() const;

  /// Makes the folder and locks it; see RunLock.
  void claim(const std::string& scheduler_job = "");

  /// A folder that claim() made goes again if nothing was written to it.
  void release() noexcept;

  const RunLock& lock() const { return lock_.value(); }

  /// Starts or resumes a run at `step`: writes the job, opens the log, counts the start, sets later
  /// checkpoints aside as damaged, and drops the metrics that will be computed again.
  void begin(const std::string& job, int64_t step);

  void add_metrics(const Tree& record) const;

  /// Merges `fields` into summary.json.
  void update_summary(const Tree& fields);
  const Tree& summary() const { return summary_; }

  /// For a run that is not training. `error` may be empty.
  void set_state(const std::string& state, const std::string& error = "");

  /// Records the error, if the run has begun and the folder can still be written to.
  void mark_failed(const std::string& message) noexcept;

  /// Removes all but the newest `count` and those of the steps `spared`.
  void prune_checkpoints(int64_t count, const std::vector<int64_t>& spared) const;

 private:
  /// Returns the last evaluation that stays, or null.
  Tree drop_metrics_after(int64_t step) const;

  Path path_;
  std::vector<Path> made_;  // innermost first
  std::optional<RunLock> lock_;
  Tree summary_;
  bool has_begun_ = false;
};

}  // namespace convoy
