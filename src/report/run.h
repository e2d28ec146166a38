// What the page knows of a run.
#pragma once

#include <map>

#include "convoy/report/report.h"
#include "curve.h"

namespace convoy::report {

struct Run : ReportedRun {
  size_t index = 0;  ///< Its place on the page.
  int64_t unrecorded_starts = 0;
  std::string job;  ///< The text of job.toml; empty before the first start.

  std::vector<std::string> metrics;  ///< The names in metrics.jsonl, in their order there.
  std::map<std::pair<std::string, std::string>, Curve> curves;  ///< By kind and metric.
  int64_t last_step = 0;  ///< The last step that was reached or logged.

  /// Returns null if the run has no such curve.
  const Curve* curve(const std::string& kind, const std::string& metric) const;
};

using Runs = std::vector<Run>;

/// A sweep stands for its points, and a run that is named twice comes once.
Runs read_runs(const std::vector<Path>& folders);

}  // namespace convoy::report
