// TOML text to a Tree.
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "parts.h"

namespace convoy {
namespace {

Tree tree_of(const toml::node& node, const std::string& source);

/// In the file's order, where toml++ has them sorted.
Tree table_of(const toml::table& table, const std::string& source) {
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, value] : table) entries.emplace_back(&key, &value);
  std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
    return a.first->source().begin < b.first->source().begin;
  });
  Tree result = Tree::table();
  for (const auto& [key, value] : entries) result.set(key->str(), tree_of(*value, source));
  return result;
}

Tree tree_of(const toml::node& node, const std::string& source) {
  Tree tree;
  if (const auto* table = node.as_table()) {
    tree = table_of(*table, source);
  } else if (const auto* array = node.as_array()) {
    tree = Tree::list();
    for (const toml::node& item : *array) tree.push(tree_of(item, source));
  } else if (const auto* text = node.as_string()) {
    tree = text->get();
  } else if (const auto* integer = node.as_integer()) {
    tree = integer->get();
  } else if (const auto* real = node.as_floating_point()) {
    tree = real->get();
  } else if (const auto* flag = node.as_boolean()) {
    tree = flag->get();
  } else {  // An unquoted 12:00:00 or 2024-05-01 is meant as text.
    std::ostringstream written;
    written << toml::node_view<const toml::node>(&node);
    tree = written.str();
  }
  tree.origin = cat(source, ':', node.source().begin.line);
  return tree;
}

const char* likely_fix(std::string_view description) {
  const auto says = [&](std::string_view part) {
    return description.find(part) != std::string::npos;
  };
  if (says("utf-8")) return "save the file as UTF-8";
  if (says("redefine")) return "keep only one of them";
  if (says("inline table"))
    return "write a { ... } table on one line, with commas between its keys";
  if (says("array")) return "put a comma after each item, and close the list with ]";
  if (says("escape")) return "write paths with /, or in 'single quotes'";
  return "write key = value, with text in straight \"quotes\", a point in decimals, and true or "
         "false";
}

}  // namespace

Tree parse_toml(std::string_view text, const std::string& source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw JobError(cat(source, ": the file is UTF-16; save it as UTF-8"));
  }
  try {
    Tree root = tree_of(toml::parse(text), source);
    root.origin = source;
    return root;
  } catch (const toml::parse_error& error) {
    throw JobError(cat(source, ':', error.source().begin.line, ": not valid TOML (",
                       error.description(), "); ", likely_fix(error.description())));
  }
}

}  // namespace convoy
