#include <map>
#include <set>
#include <utility>

#include "convoy/job/tables.h"

namespace convoy {
namespace {

[[noreturn]] void refuse_override(const Override& change, const Tree& layers) {
  std::vector<std::string> names;
  for (const Tree& layer : layers.items()) names.push_back(layer.at("name").text());
  const std::string name = layer_name_in(change);
  throw JobError("{}: no layer is named '{}'; {}", change.origin, name, suggest(name, names));
}

/// Turns the names in each layer's `from` into indices.
std::vector<LayerSpec> link(Tree& layers, const std::vector<std::string>& inputs) {
  std::vector<LayerSpec> specs;
  std::map<std::string, int> indices;
  int next_input = LayerSpec::network_input;
  for (const std::string& input : inputs) indices[input] = next_input--;
  for (Tree& table : layers.items()) {
    Section layer(table, fmt::format("layer '{}'", table.at("name").text()));
    LayerSpec spec{.type = lowercase(layer.text("type")),
                   .name = layer.text("name"),
                   .table = table,
                   .stage = layer.text("stage")};
    spec.table.erase("stage");
    spec.table.set("type", spec.type).origin = table.origin;
    for (const Tree& source : table.at("from").items()) {
      spec.inputs.push_back(indices.at(source.text()));
    }
    if (indices.contains(spec.name) && indices[spec.name] >= LayerSpec::network_input) {
      layer.fail("another layer has this name; rename one of them");
    }
    indices[spec.name] = static_cast<int>(specs.size());
    specs.push_back(std::move(spec));
  }
  return specs;
}

/// A layer that nothing reads would never be trained, and means that a `from` is wrong.
void require_all_read(const Section& network, std::vector<LayerSpec>& layers) {
  std::set<int> read;
  for (const LayerSpec& layer : layers) read.insert(layer.inputs.begin(), layer.inputs.end());
  if (!read.contains(LayerSpec::network_input)) {
    network.fail_at("layers", "no layer reads the network's 'input'; name it in a 'from'");
  }
  for (int i = 0; i + 1 < std::ssize(layers); ++i) {
    if (read.contains(i)) continue;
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

/// Moves the network's table into the spec. The model reads the keys, and opens the file.
NetworkSpec take_module(Section& network, const NetworkRole& role) {
  if (network.has("layers")) {
    network.fail_at("file", "found both 'file' and 'layers'; keep one");
  }
  NetworkSpec spec{role};
  spec.module = {.keys = std::exchange(network.table(), Tree::table())};
  return spec;
}

}  // namespace

NetworkSpec read_network(const Section& network, Tree& blocks, const NetworkRole& role,
                         const std::vector<Override>& overrides, KeyAlias alias) {
  std::vector<std::string> inputs{"input"};
  for (const SideInput& input : role.side_inputs) inputs.push_back(input.name);
  Tree layers = expand_blocks(network.raw("layers"), blocks, inputs);
  hand_down_keys(network, layers);
  for (const Override& change : overrides) {
    if (change.key.ends_with(".from") || change.key.ends_with(".name")) {
      throw JobError(
          "{}: a layer inside a block has its 'from' and 'name' from the block; set them as "
          "blocks.<block>.<layer>.<key>",
          change.origin);
    }
    if (!override_layer(layers, change, alias)) refuse_override(change, layers);
  }
  NetworkSpec spec{role, link(layers, inputs), blocks.keys()};
  require_all_read(network, spec.layers);
  return spec;
}

std::vector<NetworkSpec> take_networks(Section& root, const TaskSpec& task,
                                       const std::vector<Override>& overrides, KeyAlias alias) {
  Tree blocks = root.section("blocks").table();
  Section networks = root.section("networks");
  std::vector<std::string> names = transformed(task.networks, &NetworkRole::name);
  for (const std::string& name : networks.table().keys()) {
    if (is_among(name, names)) continue;
    networks.fail_at(name, "the task \"{}\" has no network '{}'; it has {}", task.type, name,
                     join(names, " and "));
  }
  std::vector<NetworkSpec> specs;
  for (const NetworkRole& role : task.networks) {
    const std::string& name = role.name;
    if (!networks.has(name)) {
      networks.fail("the task \"{}\" needs [networks.{}], with its 'layers' or a 'file'", task.type,
                    name);
    }
    const std::vector<Override> own = filtered(overrides, [&](const Override& change) {
      return change.key.starts_with(fmt::format("networks.{}.", name));
    });
    Section network = networks.section(name);
    if (network.has("file")) {
      specs.push_back(take_module(network, role));
      continue;
    }
    std::vector<std::string> keys{inherited_layer_keys.begin(), inherited_layer_keys.end()};
    keys.insert(keys.end(), {"lora", "layers", "file"});
    network.allow(keys);
    drop_inherited_defaults(network.table());
    specs.push_back(read_network(network, blocks, role, own, alias));
    for (const std::string& key : keys) network.table().erase(key);
  }
  root.table().erase("blocks");
  return specs;
}

}  // namespace convoy
