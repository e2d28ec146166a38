#include "numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "convoy/base/error.h"
#include "label_text.h"

namespace convoy {
namespace {

std::string_view without_sign(std::string_view cell) {
  return cell.substr(cell.starts_with('-') || cell.starts_with('+') ? 1 : 0);
}

/// Whether some number in these columns has `mark` where it cannot separate thousands.
bool uses_decimal_mark(const TableLayout& table, const Columns& columns, char mark) {
  return std::ranges::any_of(table.rows, [&](const Record& row) {
    return std::ranges::any_of(columns, [&](size_t column) {
      const std::string_view cell = row.cell(column);
      return contains(cell, {&mark, 1}) && !has_thousands(cell, mark) && number_in(cell);
    });
  });
}

/// Whether the column has hundreds without a mark, as "950" would be beside "1,200".
bool has_bare_hundreds(const TableLayout& table, size_t column) {
  return std::ranges::any_of(table.rows, [&](const Record& row) {
    const std::string_view digits = without_sign(row.cell(column));
    return digits.size() == 3 && is_digits(digits);
  });
}

}  // namespace

bool is_missing_number(std::string_view cell) {
  return is_missing_value(cell) ||
         is_among(lowercase(cell), {"na", "n/a", "n.a.", "nan", "-nan", "null", "none", "missing",
                                    "?", ".", "-", "--", "\u2013", "\u2014", "\\n"});
}

std::optional<double> plain_number(std::string_view cell, bool has_decimal_comma) {
  constexpr std::string_view minus_sign = "\u2212";
  if (cell.starts_with(minus_sign)) {
    return plain_number(replace_all(cell, minus_sign, "-"), has_decimal_comma);
  }
  if (cell.ends_with('%') || (!has_decimal_comma && contains(cell, ","))) return std::nullopt;
  const std::optional<double> value = number_in(cell);
  if (!value) return is_missing_number(cell) ? std::optional<double>(NAN) : std::nullopt;
  return std::abs(*value) <= std::numeric_limits<float>::max() ? value : std::nullopt;
}

const char* fix_for_number(std::string_view cell) {
  if (contains(cell, "%")) return "remove the percent sign";
  if (is_among(lowercase(without_sign(cell)), {"inf", "infinity"}) ||
      (number_in(cell) && !contains(cell, ","))) {
    return "write a number that float32 can hold, or leave the cell empty";
  }
  if (cell.find_first_of("0123456789") == std::string::npos) {
    return "write a number, or leave the cell empty if the value is missing";
  }
  const std::string spaced = replace_all(replace_all(cell, "\u00a0", " "), "\u202f", " ");
  if (spaced.find_first_not_of("0123456789+-.,' ") == std::string::npos) {
    return "write it with a decimal point, and without separators for thousands";
  }
  return "write the number alone, without a unit or other text";
}

bool has_thousands(std::string_view cell, char separator) {
  if (!contains(cell, {&separator, 1})) return false;
  const std::vector<std::string> groups = split(without_sign(cell), separator);
  const auto is_full = [](const std::string& group) { return group.size() == 3; };
  return std::ranges::all_of(groups, is_digits) && groups[0].size() <= 3 && groups[0][0] != '0' &&
         std::all_of(groups.begin() + 1, groups.end(), is_full);
}

void require_no_thousands(const TableLayout& table, const Columns& columns) {
  if (!table.has_decimal_comma) return;  // The point is then the only mark that a number can have.
  for (const auto& [mark, other] : {std::pair{',', '.'}, std::pair{'.', ','}}) {
    if (uses_decimal_mark(table, columns, mark)) continue;
    const bool uses_other = uses_decimal_mark(table, columns, other);
    for (const size_t column : columns) {
      auto row = table.rows.begin();
      while (row != table.rows.end() && !has_thousands(row->cell(column), mark)) ++row;
      if (row == table.rows.end() || !(uses_other || has_bare_hundreds(table, column))) continue;
      throw InputError(
          "line {} has '{}' in column {}, which could be a fraction or have a separator for "
          "thousands; write all numbers with the same decimal mark and without such separators",
          row->line, row->cell(column), table.column_name(column));
    }
  }
}

}  // namespace convoy
