// Tells what the rows and columns of a label table are, by the rules in docs/datasets.md.
#pragma once

#include <optional>

#include "convoy/convert/convert.h"
#include "convoy/io/text/csv.h"
#include "file_index.h"

namespace convoy {

using Columns = std::vector<size_t>;

constexpr size_t no_column = SIZE_MAX;

struct TableLayout {
  std::vector<Record> rows;  ///< Without titles and headings.
  Record headings;           ///< May have no cells.
  size_t file = no_column;   ///< The images' names, or the ids in a table of features.
  std::optional<size_t> label;
  Columns one_hot;  ///< In place of `label`: a column of 0 and 1 for each class.
  Columns targets;  ///< In place of `label`: the columns that --target-column names.
  std::optional<size_t> group;
  std::optional<size_t> split;
  bool has_decimal_comma = false;  ///< Possible where commas do not divide the cells.
  bool has_features = false;       ///< Whether its rows are the samples, and name no images.

  /// "2 (breed)", or "2" without headings.
  std::string column_name(size_t column) const;

  std::string column_names(const Columns& columns) const;

  /// The name that a dataset gives it: "breed", or "column 2" without a heading.
  std::string title_of(size_t column) const;

  /// By its heading, or else by its number.
  std::optional<size_t> find_column(std::string_view asked) const;

  /// The columns that a `flag` lists, as in "a,b,d..g". Throws InputError with only the cause.
  Columns asked_columns(const std::string& asked, const char* flag) const;

  /// Whether it is the first column and has no heading, as the row names of pandas and R have none.
  bool is_index(size_t column) const;

  /// The number of rows that have more cells than there are headings.
  int64_t count_wider_rows() const;

  /// R writes no heading above its row names. This gives them an empty one, which moves the others
  /// above their own columns.
  void add_index_heading() { headings.cells.insert(headings.cells.begin(), ""); }

  /// Those that have cells, and no role yet.
  Columns free_columns() const;

  /// Whichever of `label`, `one_hot` and `targets` it has.
  Columns label_columns() const;

  /// A label's or group's cell as a name: "1.0" is "1", and "NA" is empty.
  std::string value(const Record& row, size_t column) const;

  /// Empty where the row gives none.
  std::string label_of(const Record& row) const;

  bool has_labels() const { return label || !one_hot.empty() || !targets.empty(); }
  bool has_label_heading() const;

  /// A column that is headed like a group's, such as "patient". In a table of features it may
  /// also name the rows.
  std::optional<size_t> likely_group() const;
};

struct NamedTable {
  std::string name;
  TableLayout layout;
  std::string split;  ///< Unless it is empty, the rows go there where no column says otherwise.

  /// "labels.csv:7".
  std::string place_of(const Record& row) const { return fmt::format("{}:{}", name, row.line); }
};

/// Finds the columns of labels or targets that were asked for, and those of the groups and the
/// splits. A table `for_testing` may lack the first. The columns in `no_splits` are not taken for
/// splits, whatever they hold. Throws InputError with only the cause.
void find_asked_roles(const TableColumns& asked, bool for_testing, TableLayout& table,
                      const Columns& no_splits = {});

/// The free columns that are headed "label", "target" or the like.
Columns columns_headed_as_labels(const TableLayout& table);

/// An unquoted delimiter in a cell would shift the cells after it. Throws InputError with only the
/// cause.
void require_no_wider_rows(const TableLayout& table, size_t width);

/// The image that a table names first, if it names any.
std::optional<size_t> first_named_image(std::string_view text, const FileIndex& images);

/// Throws InputError with only the cause.
TableLayout find_table_layout(std::string_view text, const TableColumns& asked,
                              const FileIndex& images, bool for_testing);

}  // namespace convoy
