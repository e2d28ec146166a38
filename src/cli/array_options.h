// Flags that describe images: their size, and where a foreign HDF5 file keeps them.
#pragma once

#include <charconv>
#include "arguments.h"
#include "convoy/data/dataset.h"

namespace convoy::cli {

/// `own`, then --inputs, --labels, --layout and --first-label.
std::vector<Option> with_array_options(std::vector<Option> own);

DatasetLocation location_in(const Arguments& arguments, const Path& file, const std::string& split);

/// The numbers in a value such as "48x64", or none if the flag is absent.
template <class Number>
std::vector<Number> numbers_in(const Arguments& arguments, const char* flag, char separator,
                               const char* example) {
  std::vector<Number> numbers;
  if (!arguments.has(flag)) return numbers;
  for (const std::string& part : split(lowercase(arguments.text(flag)), separator)) {
    const char* end = part.data() + part.size();
    const auto [stop, error] = std::from_chars(part.data(), end, numbers.emplace_back());
    if (error == std::errc() && stop == end) continue;
    throw InputError("--{} must be like {}, found '{}'", flag, example, arguments.text(flag));
  }
  return numbers;
}

inline Shape read_size(const Arguments& arguments) {
  return numbers_in<int64_t>(arguments, "size", 'x', "64, 48x64 or 32x64x64");
}

}  // namespace convoy::cli
