// What `convoy inspect` says about a dataset file. Failures throw InputError.
#pragma once

#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/tree.h"

namespace convoy {

/// Whether the HDF5 file's root attribute `kind` is "checkpoint".
bool is_checkpoint_file(const Path& path);

/// A table of `file`, `kind`, `format_version`, `preprocessing`, `classes` and `splits`. Each split
/// is a table of `samples`, `shape`, `dtype`, `class_counts` (by label), `invalid_labels`, `mean`
/// and `std`. What the file does not record is null. Reads labels, but no pixels.
Tree describe_dataset(const Path& path);

/// describe_dataset()'s result as lines of text.
std::string format_description(const Tree& description);

/// For each of a split's first `classes` labels, the first `count` rows that have it.
std::vector<std::vector<int64_t>> first_rows_by_class(const Path& path, const std::string& split,
                                                      int64_t classes, int64_t count);

/// "1.10.8", as loaded.
std::string hdf5_version();

}  // namespace convoy
