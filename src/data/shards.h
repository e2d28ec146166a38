// From what a job names to the files and splits that hold the rows. Failures throw InputError.
#pragma once

#include "convoy/data/dataset.h"

namespace convoy {

/// The files that a glob matches, in natural order, or those that a text file lists; else `path`.
std::vector<Path> list_files(const Path& path);

/// Each is one split of one file. No two are the same, and there is at least one.
/// `copies` is as for open_datasets().
std::vector<DatasetLocation> find_shards(const std::vector<DatasetLocation>& parts,
                                         const Path& copies = {});

}  // namespace convoy
