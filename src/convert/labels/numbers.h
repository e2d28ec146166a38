// The numbers in a table's cells, which must be plain: no units, percent signs or separators for
// thousands.
#pragma once

#include "table_layout.h"

namespace convoy {

/// Whether it marks a missing number. This also takes marks that could be a class's name, such as
/// "none" and "?".
bool is_missing_number(std::string_view cell);

/// It is NaN for a missing number, and nothing for other text or a number beyond float32's range.
std::optional<double> plain_number(std::string_view cell, bool has_decimal_comma);

/// What to do about a cell that plain_number() does not take.
const char* fix_for_number(std::string_view cell);

/// Whether it is digits in groups of three with `separator` between them, as in "12,345".
bool has_thousands(std::string_view cell, char separator);

/// "1,234" and "1.234" may be fractions or thousands. Throws InputError, with only the cause, where
/// other cells of these `columns` speak for thousands.
void require_no_thousands(const TableLayout& table, const Columns& columns);

}  // namespace convoy
