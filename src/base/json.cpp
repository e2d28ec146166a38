// Tree to and from JSON text.
#include <map>
#include <nlohmann/json.hpp>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/tree.h"

namespace convoy {
namespace {

using Json = nlohmann::ordered_json;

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

using ItemVisitor = std::function<void(const std::string&, const Tree&)>;

/// Builds a Tree as the parser goes. The library's own tree would double the memory, and take
/// quadratic time over long lists and tables.
class TreeBuilder final : public Json::json_sax_t {
 public:
  /// With `visit`, it is as in visit_json_lists(), and `most_values` holds for each item.
  TreeBuilder(std::string source, int64_t most_values, ItemVisitor visit = {})
      : source_(std::move(source)), most_values_(most_values), visit_(std::move(visit)) {}

  Tree parse(std::string_view text) && {
    Json::sax_parse(text, this);
    return std::move(result_);
  }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }  // Text holds none.
  bool start_object(size_t /*size*/) override { return open(Tree::table()); }
  bool start_array(size_t /*size*/) override { return open(Tree::list()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    open_.back().key = std::move(name);
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    constexpr size_t longest_cause = 300;  // It quotes the last token, however long.
    const std::string_view cause = error.what();
    throw InputError("{}: not valid JSON: {}", source_, cause.substr(0, longest_cause));
  }

 private:
  struct Container {
    Tree tree;
    std::string key;  ///< Of the value that comes next.
    std::map<std::string, size_t> places;
  };

  bool open(Tree empty) {
    if (std::ssize(open_) == input_limit::json_depth) {
      throw InputError("{}: JSON is nested more than {} deep", source_, input_limit::json_depth);
    }
    open_.push_back({std::move(empty)});
    return true;
  }

  bool close() {
    Tree whole = std::move(open_.back().tree);
    open_.pop_back();
    return add(std::move(whole));
  }

  bool add(Tree value) {
    if (++values_ > most_values_) {
      throw InputError("{}: its JSON is over the limit of {} values", source_, most_values_);
    }
    value.origin = source_;
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (visit_ && open_.size() <= 2) {
      if (open_.size() == 2 && value.is(Tree::Kind::table)) visit_(open_[0].key, value);
      values_ = 0;
    } else {
      put(std::move(value), open_.back());
    }
    return true;
  }

  /// Of two values with one key, the later counts.
  static void put(Tree value, Container& parent) {
    if (parent.tree.is(Tree::Kind::list)) return parent.tree.push(std::move(value));
    const auto [place, is_new] = parent.places.emplace(parent.key, parent.places.size());
    if (is_new) return parent.tree.add(parent.key, std::move(value));
    parent.tree.items()[place->second] = std::move(value);
  }

  std::string source_;
  int64_t most_values_;
  ItemVisitor visit_;
  std::vector<Container> open_;
  int64_t values_ = 0;
  Tree result_;
};

}  // namespace

std::string to_json(const Tree& tree, bool indented) {
  return json_of(tree).dump(indented ? 2 : -1, ' ', false, Json::error_handler_t::replace);
}

Tree parse_json(std::string_view text, const std::string& source, int64_t most_values) {
  return TreeBuilder(source, most_values).parse(text);
}

void visit_json_lists(std::string_view text, const std::string& source, const ItemVisitor& visit) {
  TreeBuilder(source, input_limit::json_values, visit).parse(text);
}

}  // namespace convoy
