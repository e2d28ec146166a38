// Tells what the rows and columns of a label table are, by the rules in docs/datasets.md.
#pragma once

#include <optional>

#include "convoy/convert/convert.h"
#include "convoy/io/text/csv.h"
#include "file_index.h"

namespace convoy {

struct TableLayout {
  std::vector<Record> rows;  ///< Without titles and headings.
  Record headings;           ///< May have no cells.
  size_t file = 0;
  std::optional<size_t> label;
  std::vector<size_t> one_hot;  ///< In place of `label`: a column for each class.
  std::optional<size_t> group;
  std::optional<size_t> split;
  bool has_decimal_comma = false;  ///< Possible where commas do not divide the cells.

  /// "2 (breed)", or "2" without headings.
  std::string column_name(size_t column) const;

  std::string column_names(const std::vector<size_t>& columns) const;

  /// A label's or group's cell as a name: "1.0" is "1", and "NA" is empty.
  std::string value(const Record& row, size_t column) const;

  /// Empty where the row gives none.
  std::string label_of(const Record& row) const;

  bool has_labels() const { return label || !one_hot.empty(); }
  bool has_label_heading() const;

  /// A column that is headed like a group's, such as "patient".
  std::optional<size_t> likely_group() const;
};

/// The image that a table names first, if it names any.
std::optional<size_t> first_named_image(std::string_view text, const FileIndex& images);

/// Throws InputError with only the cause.
TableLayout find_table_layout(std::string_view text, const TableColumns& asked,
                              const FileIndex& images);

}  // namespace convoy
