// Tells what the rows and columns of a label table are, by the rules in docs/converting.md.
#pragma once

#include <optional>

#include "convoy/convert/convert.h"
#include "csv.h"
#include "file_index.h"

namespace convoy {

struct TableLayout {
  std::vector<Record> rows;  ///< Without titles and headings.
  Record headings;           ///< May have no cells.
  size_t file = 0;
  std::optional<size_t> label;
  std::optional<size_t> group;
  std::optional<size_t> split;

  /// "2 (breed)", or "2" without headings.
  std::string column_name(size_t column) const;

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
