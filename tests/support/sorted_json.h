#pragma once

#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/base/tree.h"

namespace convoy {

/// A text that is the same for two tables that differ only in the order of their keys.
inline std::string sorted_json(const Tree& tree) {
  if (!tree.is(Tree::Kind::table)) return to_json(tree);
  std::vector<std::string> entries;
  for (const std::string& key : tree.keys()) {
    entries.push_back(fmt::format("{}: {}", key, sorted_json(tree.at(key))));
  }
  std::ranges::sort(entries);
  return fmt::format("{{{}}}", join(entries));
}

}  // namespace convoy
