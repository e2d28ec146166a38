#include "table_layout.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/text/unicode.h"
#include "label_text.h"

namespace convoy {
namespace {

using Headings = std::initializer_list<std::string_view>;

constexpr size_t records_to_try = 200;

// In lower case, and with only their letters.
const Headings file_headings{"file",      "filename",  "filepath", "fname", "path",
                             "name",      "id",        "image",    "img",   "imageid",
                             "imagename", "imagepath", "scan"};
const Headings label_headings{"label",    "labels",  "labelid",   "labelname",
                              "class",    "classes", "classname", "classid",
                              "category", "target",  "diagnosis"};

bool is_one_of(std::string_view cell, Headings headings) {
  std::string letters = lowercase(cell);
  std::erase_if(letters, [](char each) { return contains(" _-#", {&each, 1}); });
  return is_among(letters, headings);
}

Columns columns_headed(const Record& record, const Columns& columns, Headings headings) {
  return filtered(columns, [&](size_t column) { return is_one_of(record.cell(column), headings); });
}

Columns filled_columns(const std::vector<Record>& records) {
  std::set<size_t> filled;
  for (const Record& record : records) {
    for (size_t column = 0; column < record.cells.size(); ++column) {
      if (!record.cells[column].empty()) filled.insert(column);
    }
  }
  return {filled.begin(), filled.end()};
}

/// One way to read a table's start.
struct Reading {
  char delimiter = ',';
  std::vector<Record> records;
  Columns file_columns;  ///< Those that name the most images.
  int64_t score = 0;
};

/// A name with an extension counts more, since a row number or a label can also look like an id.
int64_t score_as_files(const std::vector<Record>& records, size_t column, const FileIndex& images) {
  std::set<std::string_view> seen;
  int64_t score = 0;
  for (const Record& record : records) {
    const std::string_view cell = record.cell(column);
    if (!seen.insert(cell).second || images.find(cell).empty()) continue;
    score += image_extension_length(cell) > 0 ? 4 : 1;
  }
  return score;
}

Reading best_reading(std::string_view text, const FileIndex& images) {
  const auto merit = [](const Reading& reading) {
    return std::pair(reading.score, reading.score > 0 ? filled_columns(reading.records).size() : 0);
  };
  Reading best;
  std::exception_ptr failure;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    Reading reading{delimiter};
    try {
      reading.records = read_records(text, delimiter, records_to_try);
    } catch (const InputError&) {
      failure = std::current_exception();
    }
    for (const size_t column : filled_columns(reading.records)) {
      const int64_t score = score_as_files(reading.records, column, images);
      if (score > reading.score) reading.file_columns.clear();
      reading.score = std::max(reading.score, score);
      if (score == reading.score && score > 0) reading.file_columns.push_back(column);
    }
    // Blanks also lie within cells, so they must do better than any other delimiter.
    const bool is_better =
        delimiter == ' ' ? reading.score > best.score : merit(reading) > merit(best);
    if (is_better) best = std::move(reading);
  }
  if (best.score == 0 && failure) std::rethrow_exception(failure);
  return best;
}

/// Also where it names a file that is missing, which must not pass for a heading.
bool is_data_row(const Record& record, size_t file_column, const FileIndex& images) {
  const std::string_view cell = record.cell(file_column);
  if (is_one_of(cell, file_headings)) return false;
  if (!images.find(cell).empty()) return true;
  const bool is_like_id =
      !contains(cell, " ") && cell.find_first_of("0123456789") != std::string::npos;
  return (is_like_id || image_extension_length(cell) > 0) && filled_columns({record}).size() > 1;
}

/// The record above the first row has the headings, unless it is a lone title.
void part_rows(std::vector<Record> records, const FileIndex& images, TableLayout& table) {
  for (Record& record : records) {
    if (table.rows.empty() && !is_data_row(record, table.file, images)) {
      const bool heads =
          filled_columns({record}).size() > 1 || is_one_of(record.cell(table.file), file_headings);
      // A row of units may follow the headings, and has none for the files.
      const bool has_units =
          is_one_of(table.headings.cell(table.file), file_headings) &&
          table.headings.cells.size() > 1 &&
          record.cell(table.file).find_first_not_of("-()[] ") == std::string::npos;
      if (heads && !has_units) table.headings = std::move(record);
    } else if (record.cells != table.headings.cells) {  // Joined tables repeat them.
      table.rows.push_back(std::move(record));
    }
  }
}

size_t asked_column(const TableLayout& table, std::string_view asked, const char* flag) {
  if (const std::optional<size_t> column = table.find_column(asked)) return *column;
  throw InputError(
      "{} is '{}', but its columns are {}; give a number, or a heading that only one has", flag,
      asked, table.column_names(filled_columns(table.rows)));
}

/// A column of row numbers can name a few more images than the ids do, so a heading outweighs that.
size_t choose_file_column(const TableLayout& table, const Reading& reading,
                          const FileIndex& images) {
  Columns candidates = reading.file_columns;
  if (columns_headed(table.headings, candidates, file_headings).empty()) {
    for (const size_t column :
         columns_headed(table.headings, filled_columns(table.rows), file_headings)) {
      if (2 * score_as_files(reading.records, column, images) < reading.score) continue;
      candidates.push_back(column);
    }
  }
  const Columns headed = columns_headed(table.headings, candidates, file_headings);
  if (candidates.size() == 1) return candidates.front();
  if (headed.size() == 1) return headed.front();
  throw InputError("the images' names could be in any of the columns {}; choose with --file-column",
                   table.column_names(candidates));
}

bool is_split_word(std::string_view cell) {
  return cell.size() <= std::string_view("validation").size() && has_only(cell, "") &&
         lowercase(cell).starts_with(split_named_in(cell)) && is_split_name(cell);
}

/// A few other cells are an error, since ignoring the column would train on the test images.
std::optional<size_t> find_split_column(const TableLayout& table, const Columns& no_splits) {
  const Columns columns = table.free_columns();
  for (const size_t column : columns) {
    if (is_one_of(table.headings.cell(column), label_headings)) continue;
    const auto is_good = [&](const Record& row) { return is_split_word(row.cell(column)); };
    const auto odd = std::ranges::find_if_not(table.rows, is_good);
    if (is_among(column, no_splits)) {
      if (odd != table.rows.end()) continue;
      log_warning(
          "column {} seems to hold splits, but a flag lists it, so it holds out no rows; to use "
          "those splits, take it out of --drop-column and --feature-columns",
          table.column_name(column));
      continue;
    }
    if (odd == table.rows.end()) return column;
    const bool is_mostly = 2 * std::ranges::count_if(table.rows, is_good) > std::ssize(table.rows);
    const bool must_be_labels = columns.size() == 1 && !table.has_labels();
    if (is_one_of(table.headings.cell(column), {"split"}) || (is_mostly && !must_be_labels)) {
      throw InputError(
          "line {} has '{}' in column {}, which holds splits; write train, val or test in each "
          "row, or {}",
          odd->line, odd->cell(column), table.column_name(column),
          table.has_features ? "list that column in --drop-column or --feature-columns"
                             : "remove that column");
    }
  }
  return std::nullopt;
}

/// Why the `columns` are not those of a one-hot table; empty if they could be.
std::string one_hot_flaw(const TableLayout& table, const Columns& columns) {
  std::set<std::string_view> headings{""};
  for (const size_t column : columns) {
    if (!headings.insert(table.headings.cell(column)).second)
      return fmt::format("column {} has no heading of its own", column + 1);
    for (const Record& row : table.rows) {
      if (is_indicator_cell(table.value(row, column))) continue;
      return fmt::format("line {} has '{}', not 0 or 1, in column {}", row.line, row.cell(column),
                         table.column_name(column));
    }
  }
  return "";
}

Columns hot_columns(const TableLayout& table, const Record& row) {
  return filtered(table.one_hot,
                  [&](size_t column) { return indicator_in(table.value(row, column)) == true; });
}

/// One column, or several of 0 and 1.
void take_asked_labels(const std::string& asked, TableLayout& table) {
  const Columns columns = table.asked_columns(asked, "--label-column");
  if (columns.size() == 1) {
    table.label = columns[0];
    return;
  }
  const std::string flaw = one_hot_flaw(table, columns);
  if (!flaw.empty()) throw InputError("--label-column names columns of 0 and 1, but {}", flaw);
  table.one_hot = columns;
}

void take_asked_targets(const std::vector<std::string>& asked, TableLayout& table) {
  for (const std::string& each : asked) {
    for (const size_t column : table.asked_columns(each, "--target-column")) {
      if (column == table.file || is_among(column, table.targets)) {
        throw InputError("--target-column names column {}, which {}; leave it out",
                         table.column_name(column),
                         column == table.file ? "names the rows" : "it has named already");
      }
      table.targets.push_back(column);
    }
  }
}

/// Whether it has cells in the first column that the flags name as labels or targets.
bool has_asked_labels(const TableLayout& table, const TableColumns& asked) {
  const std::string& list = asked.targets.empty() ? asked.label : asked.targets[0];
  const std::string first = list.substr(0, std::min(list.find(','), list.find("..")));
  std::optional<size_t> column = table.find_column(list);
  if (!column) column = table.find_column(trim(first));
  return column && is_among(*column, filled_columns(table.rows));
}

void find_labels(TableLayout& table) {
  Columns columns = table.free_columns();
  // None is left where the headed column is empty, as for a competition's test images.
  if (table.has_label_heading()) columns = columns_headed_as_labels(table);
  if (columns.size() == 1) table.label = columns.front();
  if (columns.size() <= 1) return;
  const std::string flaw = one_hot_flaw(table, columns);
  if (flaw.empty() && !table.has_label_heading()) {
    table.one_hot = columns;
    return;
  }
  const auto starts_like_one_hot = [&](size_t column) {
    return !table.rows.empty() && is_indicator_cell(table.value(table.rows.front(), column));
  };
  std::string message = fmt::format(
      "the labels could be in any of the columns {}; choose with --label-column, or numbers to "
      "predict with --target-column",
      table.column_names(columns));
  if (!flaw.empty() && std::ranges::count_if(columns, starts_like_one_hot) > 1) {
    message += fmt::format(
        ". --label-column also takes one-hot columns as A,B,C. They are not all one-hot, since {}",
        flaw);
  }
  throw InputError(message);
}

/// A column of patients is taken unasked, since a patient on both sides of a split is a leak.
std::optional<size_t> choose_group_column(const TableLayout& table, const std::string& asked) {
  if (asked == "none") return std::nullopt;
  if (!asked.empty()) return asked_column(table, asked, "--group-column");
  const std::optional<size_t> column = table.likely_group();
  const bool has_people =
      column && column != table.label && is_person_name(std::string(table.headings.cell(*column)));
  return has_people ? column : std::nullopt;
}

/// The heading of the files shows whether the headings are one short.
void align_headings(TableLayout& table) {
  if (table.headings.cells.empty() || table.count_wider_rows() == 0) return;
  const bool is_file_shifted =
      table.file > 0 && is_one_of(table.headings.cell(table.file - 1), file_headings);
  if (is_file_shifted && !is_one_of(table.headings.cell(table.file), file_headings)) {
    table.add_index_heading();
  }
}

/// Where all rows are wider than the line above them, that may be a title.
void require_no_stray_cells(const TableLayout& table) {
  if (table.count_wider_rows() == std::ssize(table.rows) && !table.has_label_heading()) return;
  require_no_wider_rows(table, table.headings.cells.size());
}

}  // namespace

std::string TableLayout::column_name(size_t column) const {
  const std::string_view heading = headings.cell(column);
  return heading.empty() ? fmt::to_string(column + 1) : fmt::format("{} ({})", column + 1, heading);
}

std::string TableLayout::column_names(const Columns& columns) const {
  return join(transformed(columns, [&](size_t column) { return column_name(column); }));
}

std::string TableLayout::title_of(size_t column) const {
  const std::string_view heading = headings.cell(column);
  return heading.empty() ? fmt::format("column {}", column + 1) : normal_form(heading);
}

std::optional<size_t> TableLayout::find_column(std::string_view asked) const {
  const std::string folded = folded_form(asked);
  Columns found = filtered(filled_columns({headings}), [&](size_t column) {
    return folded_form(headings.cell(column)) == folded;
  });
  narrow_down(found, [&](size_t column) { return headings.cell(column) == asked; });
  if (found.size() == 1) return found.front();
  if (!is_digits(asked)) return std::nullopt;
  for (const size_t column : filled_columns(rows)) {
    if (asked == fmt::to_string(column + 1)) return column;
  }
  return std::nullopt;
}

Columns TableLayout::asked_columns(const std::string& asked, const char* flag) const {
  if (const std::optional<size_t> column = find_column(asked)) return {*column};
  Columns columns;
  for (const std::string& part : convoy::split(asked, ',')) {
    const size_t dots = find_column(trim(part)) ? std::string::npos : part.find("..");
    const size_t first = asked_column(*this, trim(part.substr(0, dots)), flag);
    const size_t last =
        dots == std::string::npos ? first : asked_column(*this, trim(part.substr(dots + 2)), flag);
    for (size_t column = std::min(first, last); column <= std::max(first, last); ++column) {
      columns.push_back(column);
    }
  }
  return columns;
}

bool TableLayout::is_index(size_t column) const {
  return column == 0 && !headings.cells.empty() && headings.cell(0).empty();
}

int64_t TableLayout::count_wider_rows() const {
  return std::ranges::count_if(
      rows, [&](const Record& row) { return row.cells.size() > headings.cells.size(); });
}

Columns TableLayout::free_columns() const {
  Columns columns = filled_columns(rows);
  const Columns labels = label_columns();
  const std::optional<size_t> groups = likely_group();
  std::erase_if(columns, [&](size_t column) {
    return column == file || is_among(column, labels) || column == group || column == split ||
           column == groups || is_index(column);
  });
  return columns;
}

Columns TableLayout::label_columns() const {
  if (label) return {*label};
  return targets.empty() ? one_hot : targets;
}

std::string TableLayout::value(const Record& row, size_t column) const {
  const std::string_view cell = row.cell(column);
  return is_missing_value(cell) ? "" : without_zero_fraction(cell, has_decimal_comma);
}

std::string TableLayout::label_of(const Record& row) const {
  if (label) return value(row, *label);
  const Columns hot = hot_columns(*this, row);
  return hot.empty() ? "" : std::string(headings.cell(hot.front()));
}

bool TableLayout::has_label_heading() const {
  return std::ranges::any_of(
      headings.cells, [](const std::string& cell) { return is_one_of(cell, label_headings); });
}

std::optional<size_t> TableLayout::likely_group() const {
  for (const GroupHint hint : {GroupHint::people, GroupHint::groups, GroupHint::doubtful}) {
    for (size_t column = 0; column < headings.cells.size(); ++column) {
      if ((column == file && !has_features) || is_among(column, targets)) continue;
      if (group_hint_in(headings.cells[column]) == hint) return column;
    }
  }
  return std::nullopt;
}

void find_asked_roles(const TableColumns& asked, bool for_testing, TableLayout& table,
                      const Columns& no_splits) {
  if (!for_testing || has_asked_labels(table, asked)) {
    if (!asked.label.empty()) take_asked_labels(asked.label, table);
    take_asked_targets(asked.targets, table);
  }
  table.group = choose_group_column(table, asked.group);
  table.split = find_split_column(table, no_splits);
}

Columns columns_headed_as_labels(const TableLayout& table) {
  return columns_headed(table.headings, table.free_columns(), label_headings);
}

void require_no_wider_rows(const TableLayout& table, size_t width) {
  for (const Record& row : table.rows) {
    if (row.cells.size() <= width) continue;
    throw InputError(
        "line {} has {} cells, but the table has {} columns; give each column a heading, and put "
        "quotes around a cell that holds the delimiter",
        row.line, row.cells.size(), width);
  }
}

std::optional<size_t> first_named_image(std::string_view text, const FileIndex& images) {
  const Reading reading = best_reading(text, images);
  for (const Record& record : reading.records) {
    const std::vector<size_t> found = images.find(record.cell(reading.file_columns.front()));
    if (!found.empty()) return found.front();
  }
  return std::nullopt;
}

TableLayout find_table_layout(std::string_view text, const TableColumns& asked,
                              const FileIndex& images, bool for_testing) {
  if (trim(text).empty()) throw InputError("it is empty");
  const Reading reading = best_reading(text, images);
  if (reading.score == 0) {
    throw InputError("none of its columns names the images; it needs one with their file names");
  }
  TableLayout table{.file = reading.file_columns.front(),
                    .has_decimal_comma = reading.delimiter != ','};
  part_rows(read_records(text, reading.delimiter), images, table);
  align_headings(table);
  require_no_stray_cells(table);
  table.file = asked.file.empty() ? choose_file_column(table, reading, images)
                                  : asked_column(table, asked.file, "--file-column");
  find_asked_roles(asked, for_testing, table);
  const bool may_have_labels = asked.guesses_labels || table.has_label_heading();
  if (asked.label.empty() && asked.targets.empty() && may_have_labels) find_labels(table);
  return table;
}

}  // namespace convoy
