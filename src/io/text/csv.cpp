// Boost's tokenizer knows neither doubled quotes nor quoted line breaks, which spreadsheets write.
#include "convoy/io/text/csv.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"

namespace convoy {
namespace {

/// Takes what follows an opening quote off `text`, up to and with the closing one.
std::string take_quoted(std::string_view& text, int64_t& line) {
  std::string cell;
  while (true) {
    const size_t quote = text.find('"');
    if (quote == std::string::npos) throw InputError("a quote on line {} is never closed", line);
    cell += text.substr(0, quote);
    text.remove_prefix(quote + 1);
    if (!text.starts_with('"')) break;
    cell += '"';
    text.remove_prefix(1);
  }
  line += std::ranges::count(cell, '\n');
  return cell;
}

/// Also without what pasting and joining files leave unseen: no-break, ideographic and zero-width
/// spaces, and byte-order marks.
std::string_view trimmed_cell(std::string_view cell) {
  for (size_t before = SIZE_MAX; cell.size() < before;) {
    before = cell.size();
    cell = trim(cell);
    for (const std::string_view blank : {"\u00a0", "\u3000", "\u200b", "\ufeff"}) {
      if (cell.starts_with(blank)) cell.remove_prefix(blank.size());
      if (cell.ends_with(blank)) cell.remove_suffix(blank.size());
    }
  }
  return cell;
}

std::string take_cell(std::string_view& text, char delimiter, int64_t& line) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  std::string cell;
  if (text.starts_with('"')) {
    text.remove_prefix(1);
    cell = take_quoted(text, line);
  }
  const std::string ends{delimiter, '\r', '\n'};
  const size_t length = std::min(text.find_first_of(ends), text.size());
  cell += text.substr(0, length);
  text.remove_prefix(length);
  return std::string(trimmed_cell(cell));
}

}  // namespace

std::vector<Record> read_records(std::string_view text, char delimiter, size_t most) {
  std::vector<Record> records;
  for (int64_t line = 1; !text.empty() && records.size() < most; ++line) {
    Record record{.line = line};
    for (bool goes_on = true; goes_on;) {
      if (std::ssize(record.cells) == input_limit::table_columns) {
        throw InputError("line {} is over the limit of {} columns; keep the names and the labels",
                         line, input_limit::table_columns);
      }
      record.cells.push_back(take_cell(text, delimiter, line));
      goes_on = text.starts_with(delimiter);
      text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
    }
    while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
    if (!record.cells.empty()) records.push_back(std::move(record));
  }
  return records;
}

}  // namespace convoy
