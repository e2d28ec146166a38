// What the page knows of a run.
#pragma once

#include <map>

#include "convoy/cluster/history.h"
#include "curve.h"

namespace convoy::report {

struct Run {
  std::string name;  ///< Short, and unlike any other on the page.
  size_t index = 0;  ///< On the page.
  RunHistory history;
  Tree summary;
  std::string job;  ///< The text of job.toml; empty before the first start.

  std::vector<std::string> figures;  ///< Those in metrics.jsonl, in their order there.
  std::map<std::pair<std::string, std::string>, Curve> curves;  ///< By kind and figure.
  int64_t last_step = 0;                                        ///< Reached or logged.

  /// Null if it has none.
  const Curve* curve(const std::string& kind, const std::string& figure) const;

  /// By phase, over all recorded starts.
  Tree phase_seconds() const;
};

using Runs = std::vector<Run>;

/// A sweep stands for its points, and a run that is named twice comes once.
Runs read_runs(const std::vector<Path>& folders);

}  // namespace convoy::report
