#include "convoy/base/record.h"

#include <algorithm>

#include "convoy/base/error.h"

namespace convoy {

void require_known_format(const Tree& record, const Path& file, const char* kind, int64_t known) {
  const int64_t version = record.integer_or("format_version", 0);
  if (version > known) throw NewerFormatError(file, kind, version, known);
}

std::vector<std::string> record_detail::names_in(std::string_view list) {
  std::vector<std::string> names = split(list, ',');
  for (std::string& name : names) name = split(trim(name), '.').back();
  return names;
}

int record_detail::position_in(std::string_view list, const Tree& name) {
  const std::vector<std::string> names = names_in(list);
  const auto found = std::ranges::find(names, name.text());
  if (found != names.end()) return static_cast<int>(found - names.begin());
  throw InputError("{}: expected one of {}, found {}", name.origin, join(names), name.describe());
}

}  // namespace convoy
