// What the page knows of its runs, and the parts that it is made of.
#pragma once

#include <functional>
#include <map>

#include "convoy/report/report.h"
#include "curve.h"
#include "html.h"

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

/// The sweeps over folds to which several of the runs belong.
std::vector<ReportedFolds> read_folds(const Runs& runs);

// Each part is empty where the runs give it nothing to say.
Html overview_section(const Runs& runs);
Html folds_section(const Runs& runs);
Html curves_section(const Runs& runs);
Html samples_section(const Runs& runs);
Html cases_section(const Runs& runs);
Html classes_section(const Runs& runs);
Html targets_section(const Runs& runs);
Html memory_section(const Runs& runs);
Html phases_section(const Runs& runs);
Html layers_section(const Runs& runs);
Html jobs_section(const Runs& runs);
Html job_files_section(const Runs& runs);

// What they share.

/// The classes that give a run its colour and dashes, and let its checkbox hide it.
std::string classes_of(const Run& run);

/// A short piece of a line in those classes' style, and a name.
Html legend_entry(const std::string& classes, const std::string& name);
Html name_of(const Run& run);

/// The absolute path without links, by which a folder is known however it was typed.
Path whole_path(const Path& folder);

double sum_of(const Tree& numbers);

Html note(const std::string& text);

/// A box for each run for which `content` gives any. Among many runs they start folded.
Html cards(const Runs& runs, const char* layout, const std::function<Html(const Run&)>& content);

/// Boxes with what `content` makes of the details of each run's best or else its latest evaluation,
/// and of its test. The details are null where the `file` is absent.
Html evaluation_cards(const Runs& runs,
                      const std::function<Html(const Tree& details, const Path& file)>& content);

/// An image element that holds the file's content.
Html embedded_png(const Path& file, const std::string& description);

struct BarPart {
  std::string classes;
  double share = 0;  ///< Of the bar's whole width.
  std::string tip;
};

Html bar(const std::vector<BarPart>& parts);

}  // namespace convoy::report
