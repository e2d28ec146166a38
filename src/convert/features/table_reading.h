// Reads a table that holds the samples themselves, and so has no names of images to go by.
#pragma once

#include "labels/table_layout.h"

namespace convoy {

/// Finds the delimiter, the headings and the rows, but gives no column a role. A line that has one
/// of the `expected` headings is taken for the headings. Whole numbers do not count there, since
/// flags also name columns by number. They do count among the `known` headings, which are those of
/// the training table, in its order. Throws InputError with only the cause.
TableLayout read_feature_table(std::string_view text, const std::vector<std::string>& expected,
                               const std::vector<std::string>& known);

}  // namespace convoy
