// The files of one run. Only the first rank writes to it.
#pragma once

#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/tree.h"

namespace convoy {

class RunFolder {
 public:
  explicit RunFolder(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }
  Path checkpoint_path(int64_t step) const;

  /// In rising order.
  std::vector<int64_t> checkpoint_steps() const;

  /// Starts or resumes a run at `step`: writes the job, opens the log, counts the start, and drops
  /// the metrics that will be computed again. Refuses a folder whose files are not a run's.
  void begin(const std::string& job, int64_t step);

  void add_metrics(const Tree& record) const;

  /// Merges `fields` into summary.json.
  void update_summary(const Tree& fields);
  const Tree& summary() const { return summary_; }

  /// Records the error, if the run has begun and the folder can still be written to.
  void mark_failed(const std::string& message) noexcept;

  /// Removes all but the newest `count`.
  void prune_checkpoints(int64_t count) const;

 private:
  void drop_metrics_after(int64_t step) const;

  Path path_;
  Tree summary_;
};

}  // namespace convoy
