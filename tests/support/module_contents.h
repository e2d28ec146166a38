// The members of a .pt2 file in memory, where a test can edit them.
#pragma once

#include "convoy/base/text.h"
#include "pt2/members.h"

namespace convoy {

/// By the members' names.
using ModuleContents = std::map<std::string, std::string>;

inline Path module_fixtures() {
  return Path(CONVOY_SOURCE_DIR) / "tests/fixtures/modules";
}

/// The fixtures with a stored batch, which between them reach every row of the importer's table.
inline std::vector<Path> checked_module_files() {
  const auto is_module = [](const Path& file) { return file.extension() == ".pt2"; };
  return filtered(entries_of(module_fixtures()), is_module);
}

inline ModuleContents contents_of(const Path& file) {
  const std::unique_ptr<pt2::Members> zip = pt2::open_zip(file);
  ModuleContents contents;
  for (const std::string& name : zip->names()) contents[name] = zip->whole(name, INT64_MAX);
  return contents;
}

inline pt2::ArchivePtr open_contents(const ModuleContents& contents) {
  Tree sizes = Tree::table();
  std::string all;
  for (const auto& [name, content] : contents) {
    sizes.add(name, content.size());
    all += content;
  }
  const std::string index = to_json(Tree::table({{"format", 1}, {"members", sizes}}));
  return pt2::open_members(pt2::unpack(index + '\n' + all), "edited.pt2");
}

}  // namespace convoy
