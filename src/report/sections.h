// The parts of the page. Each is empty where the runs give it nothing to say.
#pragma once

#include <functional>

#include "html.h"
#include "run.h"

namespace convoy::report {

Html overview_section(const Runs& runs);
Html curves_section(const Runs& runs);
Html samples_section(const Runs& runs);
Html classes_section(const Runs& runs);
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

double sum_of(const Tree& numbers);

Html note(const std::string& text);

/// A box for each run for which `content` gives any. Among many runs they start folded.
Html cards(const Runs& runs, const char* layout, const std::function<Html(const Run&)>& content);

struct BarPart {
  std::string classes;
  double share = 0;  ///< Of the bar's whole width.
  std::string tip;
};

Html bar(const std::vector<BarPart>& parts);

}  // namespace convoy::report
