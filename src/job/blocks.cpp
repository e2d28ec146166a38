// Expands reusable blocks and `repeat` into one flat list of layers.
#include <algorithm>
#include <map>
#include <set>

#include "convoy/job/lora.h"
#include "convoy/job/tables.h"

namespace convoy {
namespace {

bool is_parameter(const Tree& value) {
  return value.is(Tree::Kind::text) && value.text().starts_with('$');
}

void collect_parameters(const Tree& tree, std::set<std::string>& names) {
  if (is_parameter(tree)) names.insert(tree.text().substr(1));
  for (const Tree& item : tree.items()) collect_parameters(item, names);
}

/// The keys that a use of the block with these `layers` may have.
std::vector<std::string> keys_of_block(const Tree& layers) {
  std::vector<std::string> keys{"type", "name", "from", "repeat", "lora"};
  keys.insert(keys.end(), inherited_layer_keys.begin(), inherited_layer_keys.end());
  std::set<std::string> parameters;
  collect_parameters(layers, parameters);
  for (const std::string& key : keys) parameters.erase(key);
  append(keys, parameters);
  return keys;
}

/// The names that one list of layers can refer to, each with the full name of its result.
using Scope = std::map<std::string, std::string>;

std::string read_name(Section& layer, int64_t index, std::set<std::string>& taken) {
  std::string name = layer.text("name", fmt::to_string(index));
  const bool has_odd_letter = std::ranges::any_of(name, [](unsigned char letter) {
    return letter <= ' ' || letter == '/' || letter == '=' || letter == '$' || letter == 127;
  });
  if (name.empty() || has_odd_letter) {
    layer.fail_at("name", "'{}' cannot name a layer; use letters, digits, _ and .", name);
  }
  if (!taken.insert(name).second) layer.fail_at("name", "the name '{}' is taken; rename it", name);
  return name;
}

std::vector<std::string> read_sources(const Section& layer, const Scope& scope) {
  const Tree& from = layer.raw("from");
  if (std::ssize(from.items()) > input_limit::layer_inputs) {
    layer.fail_at("from", "'from' is over the limit of {} layers; join them in stages",
                  input_limit::layer_inputs);
  }
  std::vector<std::string> sources;
  for (const Tree& item : from.is(Tree::Kind::list) ? from.items() : std::vector<Tree>{from}) {
    if (!item.is(Tree::Kind::text) && !item.is(Tree::Kind::integer)) {
      layer.fail_at("from", "'from' must name layers, found {}", item.describe());
    }
    const std::string name =
        item.is(Tree::Kind::text) ? item.text() : fmt::to_string(item.integer());
    if (!scope.contains(name)) {
      layer.fail_at("from", "no input or earlier layer is named '{}'; {}", name,
                    suggest(name, keys_of(scope)));
    }
    sources.push_back(scope.at(name));
  }
  if (sources.empty()) layer.fail_at("from", "'from' is empty; name a layer, or remove the key");
  return sources;
}

/// The names by which a block's layers know its inputs.
std::vector<std::string> read_input_names(const Section& block) {
  if (!block.has("inputs")) return {"input"};
  std::vector<std::string> names = block.texts("inputs");
  if (names.empty() || std::set(names.begin(), names.end()).size() < names.size()) {
    block.fail_at("inputs", "'inputs' must name each input once, as in [\"input\", \"skip\"]");
  }
  return names;
}

/// The keys of repeat `index` of `count`. A value { first = a, last = b } runs evenly from a to b.
Tree for_repeat(Section& layer, int64_t index, int64_t count) {
  constexpr Bounds any_size{-1e30, 1e30};
  const double share = count > 1 ? static_cast<double>(index) / static_cast<double>(count - 1) : 0;
  Tree table = layer.table();
  for (const std::string& key : layer.table().keys()) {
    if (!layer.raw(key).has("first") && !layer.raw(key).has("last")) continue;
    Section ends = layer.section(key);
    ends.allow({"first", "last"});
    const double first = ends.real("first", any_size);
    const double last = ends.real("last", any_size);
    table.set(key, first * (1 - share) + last * share).origin = layer.raw(key).origin;
  }
  return table;
}

class Expander {
 public:
  explicit Expander(Tree& blocks) : blocks_(blocks, "[blocks]") {}

  /// Appends the layers, and returns the full name of the last. They know their `inputs` by
  /// `names`. A layer may take the name of any input but the first, and then hides that input.
  std::string expand_list(const Tree& layers, const std::string& prefix,
                          const std::vector<std::string>& names,
                          const std::vector<std::string>& inputs) {
    if (!layers.is(Tree::Kind::list) || layers.items().empty()) {
      throw JobError("{}: 'layers' must be a list such as [{{ type = \"relu\" }}], found {}",
                     layers.origin, layers.describe());
    }
    Scope scope;
    for (size_t i = 0; i < names.size(); ++i) scope[names[i]] = inputs[i];
    std::set<std::string> taken{names[0]};
    std::string previous = inputs[0];
    int64_t index = 0;
    for (Tree table : layers.items()) {
      Section unnamed(table, fmt::format("layer {}{}", prefix, index));
      const std::string name = read_name(unnamed, index++, taken);
      Section layer(table, fmt::format("layer '{}{}'", prefix, name));
      std::vector<std::string> sources{previous};
      if (layer.has("from")) sources = read_sources(layer, scope);

      const bool repeats = layer.has("repeat");
      const int64_t count = repeats ? layer.integer("repeat", {1, input_limit::layers}) : 1;
      table.erase("repeat");
      for (int64_t i = 0; i < count; ++i) {
        const std::string own = repeats ? fmt::format("{}{}.{}", prefix, name, i) : prefix + name;
        if (open_blocks_.empty()) stage_ = own;
        previous = expand_one(repeats ? for_repeat(layer, i, count) : table, own, sources);
        sources[0] = previous;
      }
      scope[name] = previous;
    }
    return previous;
  }

  Tree take_result() { return std::move(flat_); }

 private:
  std::string expand_one(Tree table, const std::string& name,
                         const std::vector<std::string>& sources) {
    Section layer(table, fmt::format("layer '{}'", name));
    if (std::ssize(name) > input_limit::layer_name_bytes) {
      throw JobError(
          "{}: a layer's full name, which starts with those of its blocks, is over the limit of {} "
          "bytes; shorten it",
          table.origin, input_limit::layer_name_bytes);
    }
    expansion_.count(table, layer);
    const std::string type = layer.text("type");
    if (blocks_.has(type)) {
      settle_lora(table, true);
      return expand_block(layer, type, name, sources);
    }
    if (std::ssize(flat_.items()) == input_limit::layers) {
      layer.fail("the network has more than {} layers; lower 'repeat'", input_limit::layers);
    }
    table.set("name", name).origin = table.origin;
    layer.text("stage", stage_);
    table.set("from", Tree::list_of(sources)).origin = table.origin;
    expansion_.count(table.at("from"), layer);
    flat_.push(std::move(table));
    return name;
  }

  std::string expand_block(const Section& use, const std::string& type, const std::string& name,
                           const std::vector<std::string>& sources) {
    if (is_among(type, open_blocks_)) {
      use.fail("the block '{}' contains itself ({} > {}); break the cycle", type,
               join(open_blocks_, " > "), type);
    }
    if (std::ssize(open_blocks_) == input_limit::block_depth) {
      use.fail("blocks nest more than {} deep; flatten some", input_limit::block_depth);
    }
    Section block = blocks_.section(type);
    const std::vector<std::string> inputs = read_input_names(block);
    if (sources.size() != inputs.size()) {
      use.fail_at("from",
                  "the block '{}' has {} ({}), but is given {}; name one for each in 'from'", type,
                  count_of(std::ssize(inputs), "input"), join(inputs), sources.size());
    }
    Tree layers = block.raw("layers");
    const std::vector<std::string> keys = keys_of_block(layers);
    use.allow(keys);
    Section defaults = block.section("defaults");
    defaults.allow(keys);
    substitute(layers, use, defaults.table());
    hand_down_keys(use, layers);

    open_blocks_.push_back(type);
    std::string last = expand_list(layers, name + ".", inputs, sources);
    open_blocks_.pop_back();
    return last;
  }

  /// Replaces each "$name" with the argument of that name, or else with its default.
  void substitute(Tree& tree, const Section& use, const Tree& defaults) {
    if (is_parameter(tree)) {
      const std::string name = tree.text().substr(1);
      const Tree* fallback = defaults.find(name);
      tree = use.has(name) || fallback == nullptr ? use.raw(name) : *fallback;
      return expansion_.count(tree, use);
    }
    for (Tree& item : tree.items()) substitute(item, use, defaults);
  }

  Section blocks_;
  Expansion expansion_;
  std::vector<std::string> open_blocks_;
  std::string stage_;  // The name of the network's own entry that is being expanded.
  Tree flat_ = Tree::list();
};

}  // namespace

void hand_down_keys(const Section& owner, Tree& layers) {
  offer_lora(owner, layers);
  for (const std::string_view key : inherited_layer_keys) {
    if (!owner.has(key)) continue;
    // Checked here, since a long value of another type would be copied for each layer.
    if (key == "lr_scale" || key == "init_std") {
      Section(owner).real(key, not_negative);
    } else {
      Section(owner).flag(key, false);
    }
    for (Tree& layer : layers.items()) {
      if (layer.is(Tree::Kind::table) && !layer.has(key)) layer.set(key, owner.raw(key));
    }
  }
}

Tree expand_blocks(const Tree& layers, Tree& blocks, const std::vector<std::string>& inputs) {
  Section all(blocks, "[blocks]");
  for (const std::string& name : blocks.keys()) {
    all.section(name).allow({"layers", "inputs", "defaults"});
    read_input_names(all.section(name));
  }
  Expander expander(blocks);
  expander.expand_list(layers, "", inputs, inputs);
  return expander.take_result();
}

}  // namespace convoy
