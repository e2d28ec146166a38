// Opening a job's datasets as its task reads them.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/cases.h"
#include "convoy/model/model.h"

namespace convoy {

/// With a folder of `copies`, files are read from there. Throws InputError.
std::unique_ptr<Dataset> open_training_data(const JobSpec& job, const Path& copies = {});

/// The cases of one of a job's sources, which may be synthetic. Throws InputError.
std::unique_ptr<StoredCases> open_cases_of(const JobSpec& job, const SourceSpec& source,
                                           const RowContent& content, const Path& copies = {});

/// Data to evaluate on, which must be like `train`. Here and below, the rows are windows if the job
/// has any; see model/windows.h.
std::unique_ptr<Dataset> open_held_out(const JobSpec& job, const SourceSpec& source,
                                       const DatasetInfo& train, const Path& copies = {});

/// Warns where scores of `held_out` would pass for those of whole cases, but are of patches.
void warn_of_fixed_patches(const JobSpec& job, const Dataset& held_out);

/// Throws InputError unless rows and labels mean the same in both.
void require_alike(const DatasetInfo& train, const DatasetInfo& other);

/// For a trained model: with the labels or targets that the task is scored on, or with only what it
/// reads. `targets` is the shape of those that a row of its training data had.
std::unique_ptr<Dataset> open_to_evaluate(const JobSpec& job, const SourceSpec& source);
std::unique_ptr<Dataset> open_to_predict(const JobSpec& job, const SourceSpec& source,
                                         const Shape& targets);

/// How the job cuts windows of those extents.
PatchSpec window_spec(const JobSpec& job, const Shape& window);

/// The source file of each of its `rows`. There are none unless all are recorded.
std::vector<std::string> names_of_rows(const SourceSpec& source, int64_t rows);

/// Throws InputError where a file's default split would be its training rows.
void require_chosen_splits(const SourceSpec& source, const RowContent& content = {});

DatasetLocation location_of(const PartSpec& part, const RowContent& content = {});
std::vector<DatasetLocation> locations_of(const SourceSpec& source, const RowContent& content = {});

/// Whether no part of its arrays is still unwritten.
bool is_written(Dataset& dataset);

/// Throws InputError for integer pixels of only 0 and 1, which would be divided by 255, and for a
/// `std` that makes up for that where the pixels are floats from 0 to 1. Reads rows.
void require_full_range(const JobSpec& job, Dataset& train);

/// For training on patches, this throws InputError if the cases are on unlike scales, or hold only
/// the integers 0 and 1, and the job does nothing about it. It needs the cases' summaries.
void require_usable_scales(const DataSpec& data, Dataset& train);

// Which splits of a dataset a new job trains, validates and tests on.

/// The keys `train`, `eval` or `fold`, and `test` of [data], going by the splits' names. A test
/// split never becomes `eval`. `data` is as the user gave it, and `written` is how the job names
/// its file. Throws InputError where the training split is not evident.
Tree choose_splits(const DatasetLocation& data, const std::string& written);

}  // namespace convoy
