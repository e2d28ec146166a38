// What `convoy inspect` says about a dataset file. Failures throw InputError.
#pragma once

#include <string>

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

}  // namespace convoy
