// Reads a table that holds the samples themselves, and so has no names of images to go by.
#pragma once

#include "labels/table_layout.h"

namespace convoy {

/// Finds the delimiter, the headings and the rows, but gives no column a role. A line that has one
/// of the `expected` headings is taken for the headings. Throws InputError with only the cause.
TableLayout read_feature_table(std::string_view text, const std::vector<std::string>& expected);

}  // namespace convoy
