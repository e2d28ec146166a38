// Delimited text as RFC 4180 has it, with any line ending.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace convoy {

struct Record {
  int64_t line = 0;                ///< Where it starts, from 1.
  std::vector<std::string> cells;  ///< Trimmed, and without empty ones at the end.

  /// Empty beyond the last.
  std::string_view cell(size_t column) const {
    return column < cells.size() ? std::string_view(cells[column]) : std::string_view();
  }
};

/// The first `most` that are not blank. A blank as the `delimiter` stands for any run of them.
/// Throws InputError with only the cause.
std::vector<Record> read_records(std::string_view text, char delimiter, size_t most = SIZE_MAX);

}  // namespace convoy
