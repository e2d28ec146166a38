// One HTML page about runs. It holds its own styles and pictures, and no script.
#pragma once

#include "convoy/cluster/status.h"

namespace convoy {

/// The page's main facts about one run.
struct ReportedRun {
  std::string name;  ///< It is short, and unlike any other on the page.
  Path run;
  RunState state = RunState::queued;
  RunSummary summary;
  LayerTimes layer_times;
  std::vector<Attempt> history;
  Tree phase_seconds = Tree::table();  ///< These are sums over all recorded starts.
  CONVOY_FIELDS(name, run, state, summary.step, summary.total_steps, summary.best,
                summary.best_eval, summary.eval, summary.test, summary.planned_host_bytes,
                summary.peak_rss_bytes, phase_seconds, layer_times.layers, history)
};

/// The statistics of a sweep over folds, of which the page shows several points.
struct ReportedFolds {
  SweepStatus sweep;
  CONVOY_FIELDS(sweep.run, sweep.metric, sweep.folds, sweep.best_group, sweep.groups)
};

struct Report {
  Path file;
  int64_t bytes = 0;
  std::vector<ReportedRun> runs;
  std::vector<ReportedFolds> folds;
  CONVOY_FIELDS(file, bytes, runs, folds)
};

/// Each folder is a run's or a sweep's, in any state. Throws InputError for other folders, for
/// damaged files, and if `output` exists and is not an earlier report.
Report write_report(const std::vector<Path>& folders, const Path& output);

}  // namespace convoy
