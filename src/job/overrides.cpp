// --set KEY=VALUE.

#include "convoy/base/input_limits.h"
#include "convoy/job/tables.h"

namespace convoy {
namespace {

void set_origin(Tree& tree, const std::string& origin) {
  tree.origin = origin;
  for (Tree& item : tree.items()) set_origin(item, origin);
}

std::vector<std::string> parts_of(const Override& change) {
  std::vector<std::string> parts = split(change.key, '.');
  if (is_among("", parts)) {
    throw JobError("{}: expected KEY=VALUE, as in train.epochs=5", change.origin);
  }
  return parts;
}

/// The table at the first `depth` parts of the key, made where missing.
Tree& table_at(Tree& root, const std::vector<std::string>& parts, size_t depth,
               const Override& change) {
  if (depth >= input_limit::toml_depth) {
    throw JobError("{}: the key nests more than {} deep; write one such as train.epochs",
                   change.origin, input_limit::toml_depth);
  }
  Tree* table = &root;
  for (size_t i = 0; i < depth; ++i) {
    if (table->find(parts[i]) == nullptr)
      table->set(parts[i], Tree::table()).origin = change.origin;
    table = table->find(parts[i]);
    if (!table->is(Tree::Kind::table)) {
      throw JobError("{}: '{}' is {}, not a table; set it as a whole", change.origin, parts[i],
                     table->describe());
    }
  }
  return *table;
}

bool is_for_layer(const std::vector<std::string>& parts) {
  return parts.size() >= 4 &&
         (parts[0] == "networks" || (parts[0] == "blocks" && parts[2] != "defaults"));
}

/// It replaces the key under either of its names, such as `units` and `out_features`.
void set_layer_key(Tree& layer, const std::string& key, Tree value, KeyAlias alias) {
  const std::string type =
      layer.get("type").is(Tree::Kind::text) ? lowercase(layer.at("type").text()) : "";
  for (const std::string& given : std::vector(layer.keys())) {
    if (alias != nullptr && given != key && alias(type, given) == alias(type, key))
      layer.erase(given);
  }
  layer.set(key, std::move(value));
}

/// Changes the entry of `modules` that has the override's name, or adds one.
void override_submodule(Tree& network, const Override& change) {
  if (!network.has("modules")) network.set("modules", Tree::list());
  Tree& entries = *network.find("modules");
  if (!entries.is(Tree::Kind::list)) return;  // The model refuses that.
  const std::string name = layer_name_in(change);
  Tree entry = Tree::table({{"name", name}});
  set_origin(entry, change.origin);
  const auto is_same = [&](const Tree& each) {
    return to_json(each.get("name")) == to_json(name) && !each.has("type");
  };
  const auto found = std::ranges::find_if(entries.items(), is_same);
  Tree& own = found != entries.items().end() ? *found : entries.items().emplace_back(entry);
  own.set(parts_of(change).back(), value_of(change));
}

/// Another file or list of layers replaces what the network was.
void drop_replaced_keys(Tree& network, const std::string& key) {
  if (key != "file" && key != "layers") return;
  for (const char* old : {"file", "layers", "graph_hash", "weights_hash"}) network.erase(old);
}

}  // namespace

Tree value_of(const Override& change) {
  Tree value = change.value;
  try {
    const Tree parsed = parse_toml(fmt::format("value = {}", change.value), change.origin);
    const bool structured = change.value.find_first_of("[{\"'") == 0;
    // In a bare word, "#" starts no comment.
    if (parsed.keys().size() == 1 && (structured || change.value.find('#') == std::string::npos)) {
      value = parsed.at("value");
    }
  } catch (const JobError&) {
    if (change.value.find_first_of("[{") == 0) throw;
  }
  set_origin(value, change.origin);
  return value;
}

std::string layer_name_in(const Override& change) {
  const std::vector<std::string> parts = parts_of(change);
  const int first = parts.size() > 4 && parts[2] == "layers" ? 3 : 2;
  return join({parts.begin() + first, parts.end() - 1}, ".");
}

bool override_layer(Tree& layers, const Override& change, KeyAlias alias) {
  const std::string wanted = layer_name_in(change);
  int64_t index = 0;
  for (Tree& layer : layers.items()) {
    const Tree* name = layer.find("name");
    const std::string own =
        name != nullptr && name->is(Tree::Kind::text) ? name->text() : fmt::to_string(index);
    ++index;
    if (own != wanted || !layer.is(Tree::Kind::table)) continue;
    set_layer_key(layer, parts_of(change).back(), value_of(change), alias);
    return true;
  }
  return false;
}

std::vector<Override> apply_overrides(Tree& root, const std::vector<Override>& overrides,
                                      KeyAlias alias) {
  std::vector<Override> deferred;
  for (const Override& change : overrides) {
    const std::vector<std::string> parts = parts_of(change);
    if (is_for_layer(parts)) {
      Tree& owner = table_at(root, parts, 2, change);
      if (parts[0] == "networks" && owner.has("file")) {
        override_submodule(owner, change);
        continue;
      }
      Tree* layers = owner.find("layers");
      if (layers != nullptr && override_layer(*layers, change, alias)) continue;
      if (layers == nullptr || parts[0] == "blocks") {
        throw JobError("{}: [{}.{}] has no layer '{}'; check the names", change.origin, parts[0],
                       parts[1], layer_name_in(change));
      }
      deferred.push_back(change);
      continue;
    }
    Tree& table = table_at(root, parts, parts.size() - 1, change);
    if (change.key == "train.epochs") table.erase("steps");
    if (change.key == "train.steps") table.erase("epochs");
    if (parts.size() == 3 && parts[0] == "networks") drop_replaced_keys(table, parts[2]);
    table.set(parts.back(), value_of(change));
  }
  return deferred;
}

}  // namespace convoy
