#include <map>

#include "parts.h"

namespace convoy {
namespace {

[[noreturn]] void refuse_override(const Override& change, const Tree& layers) {
  std::vector<std::string> names;
  for (const Tree& layer : layers.items()) names.push_back(layer.at("name").text());
  const std::string name = layer_name_in(change);
  throw JobError(cat(change.origin, ": no layer is named '", name, "'; ", suggest(name, names)));
}

std::vector<LayerSpec> link(Tree& layers) {
  std::vector<LayerSpec> specs;
  std::map<std::string, int> indices{{"input", LayerSpec::network_input}};
  for (Tree& table : layers.items()) {
    Section layer(table, cat("layer '", table.at("name").text(), '\''));
    LayerSpec spec{.type = lowercase(layer.text("type")), .name = layer.text("name")};
    for (const Tree& source : table.at("from").items()) {
      spec.inputs.push_back(indices.at(source.text()));
    }
    if (!indices.emplace(spec.name, static_cast<int>(specs.size())).second) {
      layer.fail("another layer has this name; rename one of them");
    }
    spec.table = table;
    spec.table.set("type", spec.type).origin = table.origin;
    specs.push_back(std::move(spec));
  }
  return specs;
}

/// A layer that nothing reads would never be trained, and means that a `from` is wrong.
void require_all_read(std::vector<LayerSpec>& layers) {
  std::vector<bool> is_read(layers.size());
  for (const LayerSpec& layer : layers) {
    for (const int input : layer.inputs) {
      if (input != LayerSpec::network_input) is_read[input] = true;
    }
  }
  for (size_t i = 0; i + 1 < layers.size(); ++i) {
    if (is_read[i]) continue;
    Section(layers[i].table, cat("layer '", layers[i].name, '\''))
        .fail("no later layer reads it; name it in a 'from', or remove it");
  }
}

}  // namespace

NetworkSpec read_network(Tree& network, Tree& blocks, const std::vector<Override>& overrides) {
  Tree layers = expand_blocks(Section(network, "[networks.model]").raw("layers"), blocks);
  for (const Override& change : overrides) {
    if (change.key.ends_with(".from") || change.key.ends_with(".name")) {
      throw JobError(cat(change.origin, ": a block's wiring belongs to the block; set it as",
                         " blocks.<block>.<layer>.<key>"));
    }
    if (!override_layer(layers, change)) refuse_override(change, layers);
  }
  NetworkSpec spec{link(layers), blocks.keys()};
  require_all_read(spec.layers);
  return spec;
}

}  // namespace convoy
