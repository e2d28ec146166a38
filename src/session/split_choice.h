// Which splits of a dataset a new job trains, validates and tests on.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"

namespace convoy {

/// The keys `train`, `eval` or `fold`, and `test` of [data], going by the splits' names. A test
/// split never becomes `eval`. `data` is as the user gave it, and `written` is how the job names
/// its file. Throws InputError where the training split is not evident.
Tree choose_splits(const DatasetLocation& data, const std::string& written);

}  // namespace convoy
