// What the text of a label says: a number, a missing value, or a list of several labels.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convoy {

/// The value of "-1", "+0.5", "1e-3", "0,5" or "12%".
std::optional<double> number_in(std::string_view cell);

/// "-1.0" and "1e+03" become "-1" and "1000", since pandas, NumPy and R write whole numbers so.
/// With `has_decimal_comma`, "1,0" does too.
std::string without_zero_fraction(std::string_view cell, bool has_decimal_comma);

/// As R, pandas, spreadsheets and databases write it, or a formula's error.
bool is_missing_value(std::string_view cell);

/// "age" and "Weight (g)" are, and "age_group" is not.
bool is_quantity_heading(std::string_view heading);

/// Whether it is a number with a unit, a currency or separators for thousands, such as "12 kg" or
/// "$1,200". A range such as "18-25" is not, and neither is "1st".
bool is_written_quantity(std::string_view cell);

/// Where the distinct `labels` of a table are measurements, one that is not a whole number.
std::optional<std::string> find_measurement(const std::vector<std::string>& labels);

/// What a cell in a label's own column says, such as "1", "0.0", "true" or "no".
std::optional<bool> indicator_in(std::string_view cell);

/// Whether it may stand in such a column. It may also be blank, or -1 for an uncertain label.
bool is_indicator_cell(std::string_view cell);

/// Where the distinct `labels` of a table are lists of labels, the character that separates those,
/// or '[' for lists as Python prints them. Most separators also occur in ordinary names, such as
/// "baseball bat" and "tench, Tinca tinca", so they count only where the other labels bear that
/// out.
std::optional<char> find_list_separator(const std::vector<std::string>& labels);

/// The same for `labels` that are known to be lists.
char likeliest_list_separator(const std::vector<std::string>& labels);

/// The labels in a list with such a separator.
std::vector<std::string> list_parts(std::string_view list, char separator);

}  // namespace convoy
