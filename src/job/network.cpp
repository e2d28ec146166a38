#include <algorithm>
#include <map>

#include "convoy/job/pytorch_names.h"
#include "parts.h"

namespace convoy {
namespace {

[[noreturn]] void refuse_override(const Override& change, const Tree& layers) {
  std::vector<std::string> names;
  for (const Tree& layer : layers.items()) names.push_back(layer.at("name").text());
  const std::string name = layer_name_in(change);
  throw JobError(
      fmt::format("{}: no layer is named '{}'; {}", change.origin, name, suggest(name, names)));
}

std::vector<LayerSpec> link(Tree& layers) {
  std::vector<LayerSpec> specs;
  std::map<std::string, int> indices{{"input", LayerSpec::network_input}};
  for (Tree& table : layers.items()) {
    Section layer(table, fmt::format("layer '{}'", table.at("name").text()));
    LayerSpec spec{.type = lowercase(layer.text("type")), .name = layer.text("name")};
    for (const Tree& source : table.at("from").items()) {
      spec.inputs.push_back(indices.at(source.text()));
    }
    if (!indices.emplace(spec.name, static_cast<int>(specs.size())).second) {
      layer.fail("another layer has this name; rename one of them");
    }
    adopt_pytorch_arguments(layer, spec.type);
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
    Section(layers[i].table, fmt::format("layer '{}'", layers[i].name))
        .fail("no later layer reads it; name it in a 'from', or remove it");
  }
}

/// A resolved job lists them on each network. Handed down, they would be copied to every layer.
void drop_inherited_defaults(Tree& network) {
  const Tree defaults = inherited_defaults();
  for (const std::string& key : defaults.keys()) {
    if (to_json(network.get(key)) == to_json(defaults.at(key))) network.erase(key);
  }
}

}  // namespace

NetworkSpec read_network(const Section& network, Tree& blocks,
                         const std::vector<Override>& overrides) {
  Tree layers = expand_blocks(network.raw("layers"), blocks);
  hand_down_keys(network, layers);
  for (const Override& change : overrides) {
    if (change.key.ends_with(".from") || change.key.ends_with(".name")) {
      throw JobError(fmt::format(
          "{}: a block's wiring belongs to the block; set it as blocks.<block>.<layer>.<key>",
          change.origin));
    }
    if (!override_layer(layers, change)) refuse_override(change, layers);
  }
  NetworkSpec spec{link(layers), blocks.keys()};
  require_all_read(spec.layers);
  return spec;
}

std::vector<NetworkSpec> take_networks(Section& root, const TaskSpec& task,
                                       const std::vector<Override>& overrides) {
  Tree blocks = root.section("blocks").table();
  Section networks = root.section("networks");
  const std::vector<std::string> names = network_names_for(task, networks.table());
  for (const std::string& name : networks.table().keys()) {
    if (std::ranges::count(names, name) > 0) continue;
    networks.fail_at(name, fmt::format("the task \"{}\" has no network '{}'; it has {}", task.type,
                                       name, join(names, " and ")));
  }
  std::vector<NetworkSpec> specs;
  for (const std::string& name : names) {
    if (!networks.has(name)) {
      networks.fail(
          fmt::format("the task \"{}\" needs [networks.{}], with its 'layers'", task.type, name));
    }
    std::vector<Override> own = overrides;
    std::erase_if(own, [&](const Override& change) {
      return !change.key.starts_with(fmt::format("networks.{}.", name));
    });
    Section network = networks.section(name);
    std::vector<std::string> keys{inherited_layer_keys.begin(), inherited_layer_keys.end()};
    keys.emplace_back("layers");
    network.allow(keys);
    drop_inherited_defaults(network.table());
    specs.emplace_back(read_network(network, blocks, own)).name = name;
    for (const std::string& key : keys) network.table().erase(key);
  }
  root.table().erase("blocks");
  return specs;
}

Classifier read_classifier(std::string_view text, const std::string& source) {
  Tree file = parse_toml(text, source);
  Section root(file, "top level");
  Section task = root.section("task");
  if (const std::string type = lowercase(task.text("type", "classify")); type != "classify") {
    task.fail_at(
        "type",
        fmt::format("features come from a classifier, but this job's task is \"{}\"", type));
  }
  Classifier classifier{take_networks(root, {.type = "classify"}, {}).at(0)};
  Section data = root.section("data");
  read_normalising(data, classifier.mean, classifier.std);
  return classifier;
}

}  // namespace convoy
