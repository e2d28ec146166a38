#include "feature_choice.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/text/unicode.h"
#include "labels/label_text.h"
#include "labels/numbers.h"

namespace convoy {
namespace {

constexpr size_t most_categories = 256;

/// "id", "PassengerId", "sample_no", and "Unnamed: 0" as pandas calls its row numbers.
bool is_id_heading(std::string_view heading) {
  const std::vector<std::string> words = words_in(heading);
  if (words.empty()) return heading == "#";
  const std::string letters = join(words, "");
  return is_among(words.back(), {"id", "uuid", "guid", "idx"}) || words[0] == "unnamed" ||
         (words.size() > 1 && words[0] == "id") ||
         is_among(letters, {"index", "row", "rowid", "rowname", "rownames", "rownumber", "rowindex",
                            "name", "key", "sample", "sampleid", "sampleno", "samplename",
                            "samplenumber", "serialno", "nr", "file", "filename"}) ||
         is_person_name(letters);
}

bool is_split_heading(std::string_view heading) {
  return is_among(join(words_in(heading), ""), {"fold", "kfold", "cvfold", "split", "train",
                                                "istrain", "istest", "isval", "isvalid"});
}

/// Whether its cells are whole numbers that go up by 1 from row to row.
bool counts_rows(const TableLayout& table, size_t column) {
  constexpr size_t fewest_rows = 8;
  const int64_t first = leading_integer(table.value(table.rows[0], column));
  for (size_t row = 0; row < table.rows.size(); ++row) {
    const int64_t number = first + static_cast<int64_t>(row);
    if (table.value(table.rows[row], column) != fmt::to_string(number)) return false;
  }
  return table.rows.size() >= fewest_rows;
}

/// Ids are texts or whole numbers, while a column of fractions is a measurement whatever its name.
bool has_fractions(const TableLayout& table, size_t column) {
  return std::ranges::any_of(table.rows, [&](const Record& row) {
    const std::optional<double> number = number_in(row.cell(column));
    return number && *number != std::floor(*number);
  });
}

bool is_like_id(const TableLayout& table, size_t column) {
  if (table.is_index(column) || counts_rows(table, column)) return true;
  return is_id_heading(table.headings.cell(column)) && !has_fractions(table, column);
}

bool has_distinct_cells(const TableLayout& table, size_t column) {
  std::set<std::string_view> seen{""};
  return std::ranges::all_of(
      table.rows, [&](const Record& row) { return seen.insert(row.cell(column)).second; });
}

/// Whether it has a few values that recur, of which some are no plain numbers, as in "0, 1, 2, 3+"
/// or "36 months, 60 months". A single odd cell is taken for a mistake.
bool holds_codes(const TableLayout& table, size_t column) {
  constexpr size_t most_codes = 16;
  std::set<std::string> codes;
  size_t cells = 0;
  size_t odd_cells = 0;
  for (const Record& row : table.rows) {
    const std::string_view cell = row.cell(column);
    if (is_missing_number(cell)) continue;
    codes.insert(table.value(row, column));
    if (codes.size() > most_codes) return false;
    ++cells;
    if (!plain_number(cell, true)) ++odd_cells;
  }
  return odd_cells > 1 && cells >= 2 * codes.size();
}

/// A few texts among numbers are mistakes, and no reason to take each number for a category. Those
/// with a unit or a sign, such as "12 kg" and "5%", count as numbers.
bool holds_numbers(const TableLayout& table, size_t column) {
  int64_t lead = 0;
  for (const Record& row : table.rows) {
    const std::string_view cell = row.cell(column);
    if (is_missing_number(cell)) continue;
    const bool is_number = plain_number(cell, true) || is_written_quantity(cell);
    lead += is_number ? 1 : -1;
  }
  return lead >= 0;
}

std::vector<std::string> categories_in(const TableLayout& table, size_t column,
                                       const std::vector<const Record*>& rows) {
  constexpr size_t few_categories = 8;
  std::map<std::string, std::string> by_spelling;
  for (const Record* row : rows) {
    const std::string cell = normal_form(table.value(*row, column));
    if (cell.empty()) continue;
    std::string spelling = plain_spelling(cell);
    if (spelling.ends_with('.')) spelling.pop_back();
    const std::string& other = by_spelling.emplace(spelling, cell).first->second;
    // Single letters are codes, in which case can matter.
    if (other != cell && cell.size() == 1) by_spelling.emplace(' ' + cell, cell);
    if (other == cell || cell.size() == 1) continue;
    throw InputError(
        "line {} has '{}' in column {}, and an earlier line '{}', which differ only in letter "
        "case, a full stop "
        "or look-alike characters; spell them alike",
        row->line, cell, table.column_name(column), other);
  }
  const size_t count = by_spelling.size();
  if (count > most_categories || (count > few_categories && 2 * count > rows.size())) {
    throw InputError(
        "column {} holds {} different texts, which are too many for categories; leave it out with "
        "--drop-column {}, or give --id-column {} if it names the rows",
        table.column_name(column), count, column + 1, column + 1);
  }
  auto categories = transformed(by_spelling, [](const auto& entry) { return entry.second; });
  std::ranges::sort(categories);
  return categories;
}

}  // namespace

Columns listed_columns(const TableLayout& table, const std::vector<std::string>& lists,
                       const char* flag) {
  Columns columns;
  for (const std::string& list : lists) append(columns, table.asked_columns(list, flag));
  return columns;
}

size_t find_id_column(const TableLayout& table, const std::string& asked, const Columns& taken) {
  if (!asked.empty()) return table.asked_columns(asked, "--id-column").front();
  const size_t width = std::max(table.headings.cells.size(), table.rows[0].cells.size());
  Columns found;
  for (size_t column = 0; column < width; ++column) {
    if (is_among(column, taken) || !is_like_id(table, column)) continue;
    if (has_distinct_cells(table, column)) found.push_back(column);
  }
  // An id says more than the row numbers that pandas has put before it.
  narrow_down(found, [&](size_t column) {
    const std::vector<std::string> words = words_in(table.headings.cell(column));
    return !words.empty() && words[0] != "unnamed" && is_id_heading(table.headings.cell(column));
  });
  return found.empty() ? no_column : found.front();
}

Columns unasked_features(const NamedTable& table, const Columns& dropped) {
  const TableLayout& layout = table.layout;
  Columns columns = layout.free_columns();
  // With --group-column none, a column headed "group" is a property such as the treatment.
  const std::optional<size_t> group = layout.likely_group();
  if (group && group != layout.group && group != layout.file &&
      !is_among(*group, layout.label_columns())) {
    columns.insert(std::ranges::upper_bound(columns, *group), *group);
  }
  std::erase_if(columns, [&](size_t column) { return is_among(column, dropped); });
  const Columns labels = layout.has_labels() ? Columns() : columns_headed_as_labels(layout);
  const Columns unfit = filtered(columns, [&](size_t column) {
    return is_like_id(layout, column) || is_split_heading(layout.headings.cell(column)) ||
           is_among(column, labels);
  });
  if (!unfit.empty()) {
    log_warning(
        "{}: left out the columns {}, which look like ids, row numbers, splits or labels; to use "
        "them, list all features with --feature-columns",
        table.name, layout.column_names(unfit));
  }
  std::erase_if(columns, [&](size_t column) { return is_among(column, unfit); });
  return columns;
}

Columns choose_features(const NamedTable& table, const TableColumns& asked) {
  const TableLayout& layout = table.layout;
  const Columns dropped = listed_columns(layout, asked.dropped, "--drop-column");
  Columns columns;
  for (const size_t column : listed_columns(layout, asked.features, "--feature-columns")) {
    if (is_among(column, layout.label_columns())) {
      throw InputError("--feature-columns lists column {}, which is to be predicted; leave it out",
                       layout.column_name(column));
    }
    if (!is_among(column, dropped) && !is_among(column, columns)) columns.push_back(column);
  }
  if (asked.features.empty()) columns = unasked_features(table, dropped);
  if (columns.empty()) throw InputError("no column is left for the features");
  return columns;
}

std::vector<FeatureColumn> describe_features(const TableLayout& table, const Columns& columns,
                                             const std::vector<const Record*>& rows) {
  std::vector<FeatureColumn> features;
  std::set<std::string> names;
  for (const size_t column : columns) {
    FeatureColumn feature{table.title_of(column)};
    if (!names.insert(feature.name).second) {
      throw InputError("two columns have the heading '{}'; give each its own", feature.name);
    }
    if (!holds_numbers(table, column) || holds_codes(table, column)) {
      feature.categories = categories_in(table, column, rows);
    }
    features.push_back(std::move(feature));
  }
  return features;
}

}  // namespace convoy
