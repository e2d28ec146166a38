// Turns the cells of a table into rows of float32 features.
#pragma once

#include "convoy/data/features.h"
#include "labels/table_layout.h"

namespace convoy {

/// Finds each of the `features` by its name, so that the table may have them in any order and among
/// other columns. Throws InputError, with only the cause, and names those that it lacks.
Columns match_features(const TableLayout& table, const std::vector<FeatureColumn>& features);

/// Encodes all rows at once, so that the table need not be kept. A missing number becomes NaN. A
/// missing or unknown category has 0 for all of its column's features. With `as_signals`, a row is
/// a signal of one channel, in which no value may be missing. A row with other text where a number
/// belongs fails when it is decoded. Throws InputError with only the cause.
std::unique_ptr<Reader> open_feature_rows(const NamedTable& table, const Columns& columns,
                                          const std::vector<FeatureColumn>& features,
                                          bool as_signals);

}  // namespace convoy
