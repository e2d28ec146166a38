// TOML text to a Tree.
#include <algorithm>
#include <sstream>

#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/job/tables.h"
#include "toml_library.h"

namespace convoy {
namespace {

/// The length of the comment or string that starts `text`.
size_t quoted_length(std::string_view text) {
  if (text[0] == '#') return std::min(text.find('\n'), text.size());
  const std::string mark(text.starts_with(std::string(3, text[0])) ? 3 : 1, text[0]);
  size_t at = mark.size();
  while (at < text.size() && !text.substr(at).starts_with(mark)) {
    at += text[0] == '"' && text[at] == '\\' ? 2 : 1;
  }
  // A string in triple quotes may end in quotes of its own.
  return std::min(text.find_first_not_of(text[0], at), text.size());
}

/// This comes before toml++, which overflows the stack on a key with very many dots.
void check_extent(std::string_view text, const std::string& source) {
  int64_t values = 0;
  int64_t brackets = 0;
  int64_t key_parts = 1;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const auto is_any = [&](std::string_view letters) { return contains(letters, {&letter, 1}); };
    if (is_any("#\"'")) at += quoted_length(text.substr(at)) - 1;
    if (is_any("[{")) ++brackets;
    if (is_any("]}")) --brackets;
    if (is_any(",=[")) ++values;
    if (is_any(",=\n")) key_parts = 1;
    if (letter == '.') ++key_parts;
    if (values > input_limit::toml_values) {
      throw JobError("{} is over the limit of {} values; is it the right file?", source,
                     input_limit::toml_values);
    }
    if (std::max(brackets, key_parts) > input_limit::toml_depth) {
      throw JobError(
          "{}:{}: keys or brackets nest more than {} deep; close each bracket, and put text in "
          "quotes",
          source, std::ranges::count(text.substr(0, at), '\n') + 1, input_limit::toml_depth);
    }
  }
}

std::string origin_of(const toml::node& node, const std::string& source) {
  return fmt::format("{}:{}", source, node.source().begin.line);
}

std::string checked_text(std::string_view text, const toml::node& node, const std::string& source) {
  if (std::ssize(text) > input_limit::toml_string_bytes) {
    throw JobError("{}: a key or a string is over the limit of {}; shorten it",
                   origin_of(node, source), format_bytes(input_limit::toml_string_bytes));
  }
  // A path would silently end there.
  if (text.find('\0') == std::string::npos) return std::string(text);
  throw JobError("{}: a key or a string holds \\u0000; remove that", origin_of(node, source));
}

Tree tree_of(const toml::node& node, const std::string& source);

/// In the file's order, where toml++ has them sorted.
Tree table_of(const toml::table& table, const std::string& source) {
  if (std::ssize(table) > input_limit::toml_table_keys) {
    throw JobError("{}: a table is over the limit of {} keys; is it the right file?",
                   origin_of(table, source), input_limit::toml_table_keys);
  }
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, value] : table) entries.emplace_back(&key, &value);
  std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
    return a.first->source().begin < b.first->source().begin;
  });
  Tree result = Tree::table();
  for (const auto& [key, value] : entries) {
    result.add(checked_text(key->str(), *value, source), tree_of(*value, source));
  }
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
    tree = checked_text(text->get(), node, source);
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
  tree.origin = origin_of(node, source);
  return tree;
}

const char* likely_fix(std::string_view description) {
  const auto says = [&](std::string_view part) { return contains(description, part); };
  if (says("utf-8")) return "save the file as UTF-8";
  if (says("after '\\r'")) return "save the file with LF or CRLF line ends";
  if (says("\\u00A0")) return "replace that no-break space with a plain one";
  if (says("saw '`'")) return "remove the ``` lines around the file";
  if (says("root table")) return "write key = value or [table], and start a comment with #";
  if (says("redefine")) return "keep only one of them";
  if (says("inline table"))
    return "write a { ... } table on one line, with commas between its keys";
  if (says("array")) return "put a comma after each item, and close the list with ]";
  if (says("escape")) return "write paths with /, or in 'single quotes'";
  return "write key = value, with text in straight \"quotes\", lists in [ ], numbers like 0.5 or "
         "1000, and true or false";
}

}  // namespace

Tree parse_toml(std::string_view text, const std::string& source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw JobError("{}: the file is UTF-16; save it as UTF-8", source);
  }
  check_extent(text, source);
  try {
    Tree root = tree_of(toml::parse(text), source);
    root.origin = source;
    return root;
  } catch (const toml::parse_error& error) {
    throw JobError("{}:{}: not valid TOML ({}); {}", source, error.source().begin.line,
                   error.description(), likely_fix(error.description()));
  }
}

}  // namespace convoy
