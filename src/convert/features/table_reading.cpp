#include "table_reading.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/io/text/unicode.h"
#include "labels/label_text.h"
#include "labels/numbers.h"

namespace convoy {
namespace {

constexpr size_t records_to_judge_by = 200;

bool is_number_cell(const std::string& cell) {
  return number_in(cell).has_value();
}

/// The delimiter that gives the most numbers, and then the most lines of several cells. Commas come
/// late, since they may be decimal marks, and blanks are the last resort.
char find_delimiter(std::string_view text) {
  char best = ' ';
  std::pair<int64_t, int64_t> best_merit;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    std::vector<Record> records;
    try {
      records = read_records(text, delimiter, records_to_judge_by);
    } catch (const InputError&) {
      if (delimiter == ',' && best == ' ') throw;
    }
    std::pair<int64_t, int64_t> merit;
    for (const Record& record : records) {
      if (record.cells.size() < 2) continue;
      merit.first += std::ranges::count_if(record.cells, is_number_cell);
      ++merit.second;
    }
    if (2 * merit.second < std::ssize(records) || merit <= best_merit) continue;
    best = delimiter;
    best_merit = merit;
  }
  if (best != ' ') return best;
  // A table of one column may have blanks in its heading.
  const std::vector<Record> by_blanks = read_records(text, ' ', records_to_judge_by);
  return by_blanks.back().cells.size() > 1 ? ' ' : '\t';
}

int64_t filled_cells(const Record& record) {
  return std::ssize(record.cells) - std::ranges::count(record.cells, "");
}

size_t median_width(std::span<const Record> records) {
  auto widths = transformed(records, [](const Record& record) { return record.cells.size(); });
  std::ranges::sort(widths);
  return widths[widths.size() / 2];
}

/// Tells headings and notes from rows of data, going by the table's first records.
class RecordJudge {
 public:
  explicit RecordJudge(std::span<const Record> records) {
    records = records.first(std::min(records.size(), records_to_judge_by));
    width_ = median_width(records);
    const std::span<const Record> later = records.subspan(records.size() / 2);
    for (size_t column = 0; column < width_; ++column) {
      int64_t lead = 0;
      for (const Record& record : later) {
        const std::string_view cell = record.cell(column);
        if (!is_missing_number(cell)) lead += number_in(cell) ? 1 : -1;
      }
      if (lead > 0) numeric_.push_back(column);
    }
  }

  /// R writes no heading above its row names, so headings may be one short.
  bool is_title(const Record& record) const {
    const auto width = static_cast<int64_t>(width_);
    const int64_t least = std::max(width - 1, std::min<int64_t>(width, 2));
    return filled_cells(record) < least && (filled_cells(record) == 1 || !is_like_row(record));
  }

  /// Whether it has numbers, and no text, where the rows have numbers.
  bool is_like_row(const Record& record) const {
    const auto is_text = [&](size_t column) { return !plain_number(record.cell(column), true); };
    return !numeric_.empty() && std::ranges::none_of(numeric_, is_text);
  }

  /// Whether it has text without any digit in front where the rows have numbers, as in "kg".
  bool has_units(const Record& record) const {
    const auto starts_with_digit = [&](size_t column) {
      const std::string_view cell = record.cell(column);
      return is_digits(cell.substr(std::min(cell.find_first_not_of("+-.,<>~$"), cell.size()), 1));
    };
    return !numeric_.empty() && !is_like_row(record) &&
           std::ranges::none_of(numeric_, starts_with_digit);
  }

 private:
  size_t width_ = 0;
  Columns numeric_;
};

/// pandas heads the columns of a plain array 0, 1, 2 and so on.
bool counts_columns(const Record& record) {
  const size_t first = record.cell(0).empty() ? 1 : 0;
  for (size_t column = first; column < record.cells.size(); ++column) {
    if (record.cells[column] != fmt::to_string(column - first)) return false;
  }
  return record.cells.size() > 2;
}

bool has_any_heading(const Record& record, const std::set<std::string>& folded_headings) {
  return std::ranges::any_of(record.cells, [&](const std::string& cell) {
    return !is_digits(cell) && folded_headings.contains(folded_form(cell));
  });
}

/// Headings such as wavelengths look like a row of data. They must have all the `known` headings in
/// their order, or else half of them and no other whole number, which data hardly does by chance.
bool repeats_headings(const Record& record, const std::vector<std::string>& known) {
  size_t found = 0;
  auto next = record.cells.begin();
  for (const std::string& heading : known) {
    const auto place = std::find(next, record.cells.end(), heading);
    if (heading.empty() || place == record.cells.end()) continue;
    ++found;
    next = place + 1;
  }
  const auto is_known = [&](const std::string& cell) {
    return !is_digits(cell) || is_among(cell, known);
  };
  const bool has_all = found == known.size();
  return found > 0 &&
         (has_all || (2 * found >= known.size() && std::ranges::all_of(record.cells, is_known)));
}

/// Takes the titles, the headings and a line of units off the front of the table's rows.
void part_headings(const std::vector<std::string>& expected, const std::vector<std::string>& known,
                   TableLayout& table) {
  std::vector<Record>& rows = table.rows;
  const RecordJudge judge(rows);
  const auto folded =
      transformed(expected, [](const std::string& name) { return folded_form(name); });
  const std::set<std::string> names(folded.begin(), folded.end());
  auto first =
      std::ranges::find_if_not(rows, [&](const Record& row) { return judge.is_title(row); });
  if (first == rows.end()) first = rows.begin();
  // A title can have as many cells as a narrow table has columns.
  while (first + 1 < rows.end() && !judge.is_like_row(*first) && !has_any_heading(*first, names) &&
         has_any_heading(first[1], names)) {
    ++first;
  }
  // NumPy writes "# " before the headings.
  if (first->cells[0].starts_with("# ")) first->cells[0].erase(0, 2);
  if (!judge.is_like_row(*first) || counts_columns(*first) || has_any_heading(*first, names) ||
      repeats_headings(*first, known)) {
    table.headings = *first++;
    if (first + 1 < rows.end() && judge.has_units(*first)) ++first;
  }
  rows.erase(rows.begin(), first);
  // Joined tables repeat their headings.
  std::erase_if(rows, [&](const Record& row) { return row.cells == table.headings.cells; });
}

/// R writes no heading above its row names, and NumPy's "#" is a cell where blanks divide them.
void align_feature_headings(TableLayout& table) {
  std::vector<std::string>& headings = table.headings.cells;
  size_t width = 0;
  for (const Record& row : table.rows) width = std::max(width, row.cells.size());
  if (headings.size() == width + 1 && headings[0] == "#") headings.erase(headings.begin());
  const bool are_most_wider = 2 * table.count_wider_rows() > std::ssize(table.rows);
  if (headings.empty() || headings.size() + 1 != width || !are_most_wider) return;
  std::set<std::string_view> names;
  for (const Record& row : table.rows) names.insert(row.cell(0));
  // Unquoted decimal commas also make rows too wide, but the first cells then repeat or are random.
  const bool counts_up = table.rows[0].cell(0) == "1" || !number_in(table.rows[0].cell(0));
  if (names.size() == table.rows.size() && counts_up) table.add_index_heading();
}

/// Without headings, the cells of a longer line would otherwise become features of their own.
void require_whole_rows(const TableLayout& table) {
  const std::vector<std::string>& headings = table.headings.cells;
  const size_t width = headings.empty() ? median_width(table.rows) : headings.size();
  require_no_wider_rows(table, width);
  for (const Record& row : table.rows) {
    if (width > 2 && filled_cells(row) == 1 && !plain_number(row.cells.back(), true)) {
      throw InputError("line {} has only the cell '{}', so it is no row of the table; remove it",
                       row.line, row.cells.back());
    }
  }
}

/// A spreadsheet's sums would be trained on as a sample.
void require_no_summary(const TableLayout& table) {
  const Record& last = table.rows.back();
  for (size_t column = 0; column < last.cells.size(); ++column) {
    std::string word = lowercase(last.cells[column]);
    std::erase(word, ':');
    if (!is_among(word, {"total", "totals", "grand total", "sum", "mean", "average"})) continue;
    const auto has_it = [&](const Record& row) { return row.cell(column) == last.cells[column]; };
    if (std::ranges::count_if(table.rows, has_it) > 1) continue;
    throw InputError("line {} has '{}', so it seems to sum up the other rows; remove it", last.line,
                     last.cells[column]);
  }
}

}  // namespace

TableLayout read_feature_table(std::string_view text, const std::vector<std::string>& expected,
                               const std::vector<std::string>& known) {
  if (read_records(text, ' ', 1).empty()) throw InputError("it is empty");
  const char delimiter = find_delimiter(text);
  TableLayout table{.rows = read_records(text, delimiter),
                    .has_decimal_comma = delimiter != ',',
                    .has_features = true};
  if (!table.rows.empty()) part_headings(expected, known, table);
  if (table.rows.empty()) throw InputError("it has no rows of data");
  align_feature_headings(table);
  require_whole_rows(table);
  require_no_summary(table);
  return table;
}

}  // namespace convoy
