#include "layers.h"

namespace convoy {
namespace {

const LayerType& find_type(LayerSpec& spec, const NetworkSpec& network) {
  std::vector<std::string> names = network.block_names;
  for (const LayerType& type : layer_types()) {
    if (type.name == spec.type) return type;
    names.push_back(type.name);
  }
  const std::string meant = spec.type == "linear" ? "dense" : spec.type;
  Section(spec.table, cat("layer '", spec.name, '\''))
      .fail_at("type", cat("unknown type '", spec.type, "'; ", suggest(meant, names)));
}

void check_keys_and_inputs(const Layer& layer, const LayerType& type) {
  std::vector<std::string> keys = type.keys;
  keys.insert(keys.end(), {"type", "name", "from"});
  layer.keys.allow(keys);
  if (type.joins && layer.inputs.size() < 2) {
    layer.keys.fail("needs two or more inputs; name them, as in from = [\"a\", \"b\"]");
  }
  if (!type.joins && layer.inputs.size() != 1) {
    layer.keys.fail(cat("reads one layer, but 'from' names ", layer.inputs.size(),
                        "; join them first with add or concat"));
  }
}

}  // namespace

ValueId add_network(Builder& builder, NetworkSpec& network, ValueId input) {
  ValueIds outputs;
  for (LayerSpec& spec : network.layers) {
    const LayerType& type = find_type(spec, network);
    Layer layer{builder, {spec.table, cat("layer '", spec.name, "' (", spec.type, ')')}, spec.name};
    for (const int source : spec.inputs) {
      layer.inputs.push_back(source == LayerSpec::network_input ? input : outputs.at(source));
    }
    check_keys_and_inputs(layer, type);
    builder.program().begin_layer(spec.name);
    try {
      outputs.push_back(type.build(layer));
      builder.end_layer(spec.name, spec.type, outputs.back());
    } catch (const JobError&) {
      throw;
    } catch (const InputError& error) {  // from an op, which knows no file
      layer.keys.fail(error.what());
    }
  }
  return outputs.back();
}

}  // namespace convoy
