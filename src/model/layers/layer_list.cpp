#include <algorithm>

#include "convoy/base/input_limits.h"
#include "convoy/job/pytorch_names.h"
#include "convoy/ops/ops.h"
#include "layer.h"

namespace convoy {
namespace {

const LayerType& find_type(LayerSpec& spec, const NetworkSpec& network) {
  std::vector<std::string> names = network.block_names;
  for (const LayerType& type : layer_types()) {
    if (type.name == spec.type) return type;
    names.push_back(type.name);
  }
  const std::string own = own_layer_type(spec.type);
  Section(spec.table, fmt::format("layer '{}'", spec.name))
      .fail_at("type", own == spec.type
                           ? describe_unknown("type", spec.type, names)
                           : fmt::format("unknown type '{}'; did you mean '{}'?", spec.type, own));
}

/// Input sizes are inferred, but one that is given as in PyTorch must be right.
void check_input_size(Layer& layer, const LayerType& type) {
  const std::string key = input_size_key(type.name);
  if (key.empty() || !layer.keys.has(key)) return;
  const int64_t size = layer.input_shape().back();
  if (layer.keys.integers(key, positive_count) == Shape{size}) return;
  layer.keys.fail_at(
      key,
      fmt::format(
          "{} = {}, but its input of {} has {} on the last axis; correct the key, or remove it",
          key, inline_toml(layer.keys.raw(key)), layer.format_input(), size));
}

void check_keys_and_inputs(const Layer& layer, const LayerType& type) {
  std::vector<std::string> keys = type.keys;
  std::ranges::copy(keys_of_all_layers(), std::back_inserter(keys));
  if (const std::string size = input_size_key(type.name); !size.empty()) keys.push_back(size);
  layer.keys.allow(keys);
  if (type.joins && layer.inputs.size() < 2) {
    layer.keys.fail("needs two or more inputs; name them, as in from = [\"a\", \"b\"]");
  }
  const auto is_tokens = [&](ValueId input) {
    return layer.builder.type(input).dtype == DType::i32;
  };
  if (type.name != "embedding" && std::ranges::any_of(layer.inputs, is_tokens)) {
    layer.keys.fail("its input is tokens; put an embedding layer before it");
  }
  if (!type.joins && layer.inputs.size() != 1) {
    layer.keys.fail(
        fmt::format("reads one layer, but 'from' names {}; join them first with add or concat",
                    layer.inputs.size()));
  }
}

std::optional<Residence::Kind> placement_of(Section& keys) {
  const std::string choice = keys.choice("placement", {"auto", "device", "host"}, "auto");
  if (choice == "auto") return std::nullopt;
  return choice == "host" ? Residence::Kind::host : Residence::Kind::device;
}

/// The resolved job has the defaults of the inherited keys on the network, and not on each layer.
LayerTreatment treatment_of(Section& keys) {
  const double lr_scale = keys.has("lr_scale") ? keys.real("lr_scale", {0, 1e9}) : 1;
  if (lr_scale == 0)
    keys.fail_at("lr_scale", "lr_scale must be above 0; for 0, write frozen = true");
  return {.placement = placement_of(keys),
          .is_frozen = keys.has("frozen") && keys.flag("frozen", false),
          .skips_init = keys.has("init") && !keys.flag("init", true),
          .lr_scale = static_cast<float>(lr_scale)};
}

}  // namespace

ValueId join_vector(Builder& builder, ValueId x, ValueId vector) {
  const Shape shape = builder.type(x).shape;
  if (shape.size() > 2)
    vector = builder.apply(ops::broadcast({shape.begin() + 1, shape.end() - 1}), {vector});
  return builder.apply(ops::concat(), {x, vector});
}

NetworkOutput add_network(Builder& builder, NetworkSpec& network, ValueId input,
                          const NetworkSetting& setting) {
  const int last =
      setting.last_layer >= 0 ? setting.last_layer : static_cast<int>(network.layers.size()) - 1;
  ValueIds outputs;
  NetworkOutput result;
  for (int index = 0; index <= last; ++index) {
    LayerSpec& spec = network.layers[index];
    const LayerType& type = find_type(spec, network);
    const std::string name = builder.use.prefix + spec.name;
    Layer layer{builder,
                setting,
                {spec.table, fmt::format("layer '{}' ({})", name, spec.type)},
                name,
                index == last};
    for (const int source : spec.inputs) {
      layer.inputs.push_back(source == LayerSpec::network_input ? input : outputs.at(source));
    }
    check_keys_and_inputs(layer, type);
    builder.program().begin_layer(name);
    builder.use.layer = treatment_of(layer.keys);
    if (index == setting.joining_layer) {
      layer.inputs[0] = join_vector(builder, layer.inputs[0], setting.joined);
    }
    check_input_size(layer, type);
    try {
      outputs.push_back(type.build(layer));
      builder.end_layer(name, spec.type, outputs.back());
    } catch (const JobError&) {
      throw;
    } catch (const InputError& error) {  // from an op, which knows no file
      layer.keys.fail(error.what());
    }
    if (std::ssize(builder.program().nodes()) > input_limit::program_nodes) {
      layer.keys.fail(fmt::format("the job is over the limit of {} operations; use fewer layers",
                                  input_limit::program_nodes));
    }
    result = {outputs.back(), spec.type == "sigmoid" ? layer.inputs[0] : outputs.back()};
  }
  builder.use.layer = {};
  return result;
}

}  // namespace convoy
