// Tree to and from JSON text.
#include <nlohmann/json.hpp>

#include "convoy/base/error.h"
#include "convoy/base/tree.h"

namespace convoy {
namespace {

using Json = nlohmann::ordered_json;

constexpr int max_json_depth = 64;

Json json_of(const Tree& tree) {
  switch (tree.kind()) {
    case Tree::Kind::boolean:
      return tree.boolean();
    case Tree::Kind::integer:
      return tree.integer();
    case Tree::Kind::real:
      return tree.real();
    case Tree::Kind::text:
      return tree.text();
    case Tree::Kind::list: {
      Json list = Json::array();
      for (const Tree& item : tree.items()) list.push_back(json_of(item));
      return list;
    }
    case Tree::Kind::table: {
      Json table = Json::object();
      for (size_t i = 0; i < tree.keys().size(); ++i) {
        table[tree.keys()[i]] = json_of(tree.items()[i]);
      }
      return table;
    }
    case Tree::Kind::null:
      break;
  }
  return nullptr;
}

Tree tree_of(const Json& json, const std::string& source) {
  Tree tree;
  if (json.is_boolean()) tree = json.get<bool>();
  if (json.is_number_integer()) tree = json.get<int64_t>();
  if (json.is_number_float()) tree = json.get<double>();
  if (json.is_string()) tree = json.get<std::string>();
  if (json.is_array()) {
    tree = Tree::list();
    for (const Json& item : json) tree.push(tree_of(item, source));
  }
  if (json.is_object()) {
    tree = Tree::table();
    for (const auto& entry : json.items()) tree.set(entry.key(), tree_of(entry.value(), source));
  }
  tree.origin = source;
  return tree;
}

/// The result has the parts for which `keeps` returned true.
Json parse(std::string_view text, const std::string& source, const Json::parser_callback_t& keeps) {
  const auto limit_depth = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth <= max_json_depth) return keeps(depth, event, value);
    throw InputError(cat(source, ": JSON is nested more than ", max_json_depth, " deep"));
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::exception& error) {
    throw InputError(cat(source, ": not valid JSON: ", error.what()));
  }
}

}  // namespace

std::string to_json(const Tree& tree, bool indented) {
  return json_of(tree).dump(indented ? 2 : -1, ' ', false, Json::error_handler_t::replace);
}

Tree parse_json(std::string_view text, const std::string& source) {
  return tree_of(parse(text, source, [](int, Json::parse_event_t, Json&) { return true; }), source);
}

void visit_json_lists(std::string_view text, const std::string& source,
                      const std::function<void(const std::string&, const Tree&)>& visit) {
  std::string list;
  parse(text, source, [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth == 1 && event == Json::parse_event_t::key) list = value.get<std::string>();
    if (depth != 2 || event != Json::parse_event_t::object_end) return true;
    visit(list, tree_of(value, source));
    return false;
  });
}

}  // namespace convoy
