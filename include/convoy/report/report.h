// One HTML page about runs. It holds its own styles and pictures, and no script.
#pragma once

#include "convoy/base/files.h"

namespace convoy {

/// Each folder is a run's or a sweep's, in any state. Returns the page's main facts, as
/// `convoy report --json` prints them. Throws InputError for other folders and damaged files.
Tree write_report(const std::vector<Path>& folders, const Path& output);

/// Whether write_report() wrote the file.
bool is_report(const Path& file);

}  // namespace convoy
