#include "table_layout.h"

#include <algorithm>
#include <charconv>

#include "codec.h"
#include "convoy/base/error.h"
#include "convoy/data/names.h"

namespace convoy {
namespace {

using Columns = std::vector<size_t>;
using Headings = std::initializer_list<std::string_view>;

constexpr size_t records_to_try = 200;

// In lower case, and with only their letters.
const Headings file_headings{"file",      "filename",  "filepath", "fname", "path",
                             "name",      "id",        "image",    "img",   "imageid",
                             "imagename", "imagepath", "scan"};
const Headings label_headings{"label",    "labels",  "labelid",   "labelname",
                              "class",    "classes", "classname", "classid",
                              "category", "target",  "diagnosis"};
const Headings group_headings{"patient", "patientid", "subject", "subjectid", "group", "groupid"};

bool is_one_of(std::string_view cell, Headings headings) {
  std::string letters = lowercase(cell);
  std::erase_if(letters, [](char each) { return contains(" _-#", {&each, 1}); });
  return std::ranges::count(headings, letters) > 0;
}

Columns columns_headed(const Record& record, Columns columns, Headings headings) {
  std::erase_if(columns, [&](size_t column) { return !is_one_of(record.cell(column), headings); });
  return columns;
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
      if (heads) table.headings = std::move(record);
    } else if (record.cells != table.headings.cells) {  // Joined tables repeat them.
      table.rows.push_back(std::move(record));
    }
  }
}

std::string column_names(const TableLayout& table, const Columns& columns) {
  std::vector<std::string> names;
  for (const size_t column : columns) names.push_back(table.column_name(column));
  return join(names);
}

size_t asked_column(const TableLayout& table, const std::string& asked, const char* flag) {
  const Columns all = filled_columns(table.rows);
  Columns found = all;
  std::erase_if(found, [&](size_t column) {
    return lowercase(table.headings.cell(column)) != lowercase(asked);
  });
  if (found.size() == 1) return found.front();
  for (const size_t column : all) {
    if (asked == cat(column + 1)) return column;
  }
  throw InputError(cat(flag, " is '", asked, "', but its columns are ", column_names(table, all),
                       "; give a number, or a heading that only one has"));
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
  throw InputError(cat("the images' names could be in any of the columns ",
                       column_names(table, candidates), "; choose with --file-column"));
}

template <class Test>
Columns columns_of_only(const TableLayout& table, Columns columns, const Test& test) {
  std::erase_if(columns, [&](size_t column) {
    return !std::ranges::all_of(table.rows,
                                [&](const Record& row) { return test(row.cell(column)); });
  });
  return columns;
}

bool is_numeric(std::string_view cell) {
  double value = 0;
  return !cell.empty() && std::from_chars(cell.begin(), cell.end(), value).ptr == cell.end();
}

/// Those that have no role yet. pandas writes its row numbers under an empty heading.
Columns free_columns(const TableLayout& table) {
  Columns columns = filled_columns(table.rows);
  std::erase_if(columns, [&](size_t column) {
    const bool is_unheaded = !table.headings.cells.empty() && table.headings.cell(column).empty();
    return column == table.file || column == table.label || column == table.group ||
           column == table.split || column == table.likely_group() || (is_unheaded && column == 0);
  });
  return columns;
}

bool is_split_word(std::string_view cell) {
  return cell.size() <= std::string_view("validation").size() && has_only(cell, "") &&
         lowercase(cell).starts_with(split_named_in(cell)) && is_split_name(cell);
}

/// A few other cells are an error, since ignoring the column would train on the test images.
std::optional<size_t> find_split_column(const TableLayout& table) {
  const Columns columns = free_columns(table);
  for (const size_t column : columns) {
    if (is_one_of(table.headings.cell(column), label_headings)) continue;
    const auto is_good = [&](const Record& row) { return is_split_word(row.cell(column)); };
    const auto odd = std::ranges::find_if_not(table.rows, is_good);
    if (odd == table.rows.end()) return column;
    const bool is_mostly = 2 * std::ranges::count_if(table.rows, is_good) > std::ssize(table.rows);
    const bool must_be_labels = columns.size() == 1 && !table.label;
    if (is_one_of(table.headings.cell(column), {"split"}) || (is_mostly && !must_be_labels)) {
      throw InputError(cat("line ", odd->line, " has '", odd->cell(column), "' in column ",
                           table.column_name(column), ", which holds splits; write train, val or",
                           " test in each row, or remove that column"));
    }
  }
  return std::nullopt;
}

std::optional<size_t> find_label_column(const TableLayout& table) {
  Columns columns = free_columns(table);
  const Columns headed = columns_headed(table.headings, columns, label_headings);
  const Columns numeric = columns_of_only(table, columns, is_numeric);
  if (table.has_label_heading()) {
    columns = headed;  // None where that column is empty, as for a competition's test images.
  } else if (table.headings.cells.empty() && columns.size() == 5 && numeric.size() == 4) {
    // A class and its bounding box, as in Tiny ImageNet.
    std::erase_if(columns, [&](size_t column) { return std::ranges::count(numeric, column) > 0; });
  }
  if (columns.empty()) return std::nullopt;
  if (columns.size() == 1) return columns.front();
  throw InputError(cat("the labels could be in any of the columns ", column_names(table, columns),
                       "; choose with --label-column"));
}

/// R writes no heading above its row names.
void align_headings(TableLayout& table) {
  std::vector<std::string>& headings = table.headings.cells;
  const auto is_wider = [&](const Record& row) { return row.cells.size() > headings.size(); };
  if (headings.empty() || !std::ranges::any_of(table.rows, is_wider)) return;
  const bool is_file_shifted =
      table.file > 0 && is_one_of(table.headings.cell(table.file - 1), file_headings);
  if (is_file_shifted && !is_one_of(table.headings.cell(table.file), file_headings)) {
    headings.insert(headings.begin(), "");
  }
}

/// An unquoted delimiter in a cell would cut a label short.
void require_no_stray_cells(const TableLayout& table) {
  const size_t width = table.headings.cells.size();
  const auto is_wider = [&](const Record& row) { return row.cells.size() > width; };
  const auto wider = std::ranges::find_if(table.rows, is_wider);
  if (wider == table.rows.end()) return;
  if (std::ranges::all_of(table.rows, is_wider) && !table.has_label_heading()) return;  // A title.
  throw InputError(cat("line ", wider->line, " has ", wider->cells.size(), " cells under ", width,
                       " headings; give each column one, and put quotes around a cell that holds",
                       " the delimiter"));
}

}  // namespace

std::string TableLayout::column_name(size_t column) const {
  const std::string_view heading = headings.cell(column);
  return cat(column + 1, heading.empty() ? "" : cat(" (", heading, ')'));
}

bool TableLayout::has_label_heading() const {
  return std::ranges::any_of(
      headings.cells, [](const std::string& cell) { return is_one_of(cell, label_headings); });
}

std::optional<size_t> TableLayout::likely_group() const {
  for (size_t column = 0; column < headings.cells.size(); ++column) {
    if (column != file && is_one_of(headings.cell(column), group_headings)) return column;
  }
  return std::nullopt;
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
                              const FileIndex& images) {
  const Reading reading = best_reading(text, images);
  if (reading.score == 0) {
    throw InputError("none of its columns names the images; it needs one with their file names");
  }
  TableLayout table{.file = reading.file_columns.front()};
  part_rows(read_records(text, reading.delimiter), images, table);
  align_headings(table);
  require_no_stray_cells(table);
  table.file = asked.file.empty() ? choose_file_column(table, reading, images)
                                  : asked_column(table, asked.file, "--file-column");
  if (!asked.label.empty()) table.label = asked_column(table, asked.label, "--label-column");
  if (!asked.group.empty()) table.group = asked_column(table, asked.group, "--group-column");
  table.split = find_split_column(table);
  if (!table.label) table.label = find_label_column(table);
  return table;
}

}  // namespace convoy
