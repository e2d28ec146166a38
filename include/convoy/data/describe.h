// What `convoy inspect` says about a dataset file. Failures throw InputError.
#pragma once

#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"

namespace convoy {

/// Whether the HDF5 file's root attribute `kind` is "checkpoint".
bool is_checkpoint_file(const Path& path);

/// A table of `file`, `kind`, `format_version`, `content_hash`, `preprocessing`, `classes`,
/// `vocabulary` (its size) and `splits`. Each split is a table of `samples`, `shape`, `dtype`,
/// `class_counts` (by label), `invalid_labels`, `mean`, `std`, `files` and `extras` (its other
/// arrays); for text, of `tokens` and `dtype`. What the file does not record is null. Reads labels,
/// but no pixels.
Tree describe_dataset(const DatasetLocation& location);

/// describe_dataset()'s result as lines of text.
std::string format_description(const Tree& description);

/// Each row's label, with -1 for an invalid one. None where the split has no labels.
std::vector<int32_t> read_labels(const DatasetLocation& location);

/// Each row's source file. None unless the split records them all.
std::vector<std::string> read_names(const DatasetLocation& location);

/// What `convert` recorded that it did; null in other files.
Tree read_preprocessing(const Path& file);

/// Whether an array `labels` lies beside the images, and is not the one that the location names.
bool has_other_labels(const DatasetLocation& location);

/// `mean` and `std`, with a value for each channel, of some thousand rows spread over the dataset.
Tree estimate_statistics(Dataset& dataset);

/// Whether its pixels are integers, and the rows that are looked at have both 0 and 1, and nothing
/// else. It stops at the first other value, and reads at most 256 rows.
bool holds_zeros_and_ones(Dataset& dataset);

/// The splits of a file of images, sorted.
std::vector<std::string> splits_of(const DatasetLocation& location);

/// Arrays that look like images, but belong to none of those splits.
std::vector<std::string> stray_images_of(const DatasetLocation& location);

}  // namespace convoy
