// The flags that say where a foreign HDF5 file keeps its images and labels.
#pragma once

#include "convoy/data/dataset.h"
#include "convoy/session/arguments.h"

namespace convoy::cli {

/// `own`, then --inputs, --labels, --layout and --first-label.
std::vector<Option> with_array_options(std::vector<Option> own);

DatasetLocation location_in(const Arguments& arguments, const Path& file, const std::string& split);

}  // namespace convoy::cli
