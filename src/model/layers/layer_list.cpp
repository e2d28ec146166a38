// The Network that a job file writes as a list of layers.
#include <algorithm>

#include "convoy/base/input_limits.h"
#include "convoy/model/model.h"
#include "import/module_network.h"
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
      key, "{} = {}, but its input of {} has {} on the last axis; correct the key, or remove it",
      key, inline_toml(layer.keys.raw(key)), layer.format_input(), size);
}

void check_keys_and_inputs(const Layer& layer, const LayerType& type) {
  std::vector<std::string> keys = type.keys;
  append(keys, keys_of_all_layers());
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
        "this type of layer has one input, but 'from' names {}; join them first with add or concat",
        layer.inputs.size());
  }
}

std::optional<Residence::Kind> placement_of(Section& keys) {
  const std::string choice = keys.choice("placement", {"auto", "device", "host"}, "auto");
  if (choice == "auto") return std::nullopt;
  return choice == "host" ? Residence::Kind::host : Residence::Kind::device;
}

ValueId build_layer(Layer& layer, const LayerType& type) {
  Builder& builder = layer.builder;
  check_input_size(layer, type);
  if (layer.keys.has("init_std")) {
    layer.init_std = static_cast<float>(layer.keys.real("init_std", deviation_range));
  }
  ValueId output = no_value;
  try {
    output = type.build(layer);
    builder.end_layer(layer.name, type.name, output);
  } catch (const JobError&) {
    throw;
  } catch (const InputError& error) {  // from an op, which knows no file
    layer.keys.fail(error.what());
  }
  if (std::ssize(builder.program().nodes()) > input_limit::program_nodes) {
    layer.keys.fail("the job is over the limit of {} operations; use fewer layers",
                    input_limit::program_nodes);
  }
  return output;
}

class LayerList : public Network {
 public:
  explicit LayerList(NetworkSpec& spec) : spec_(spec) {}

  NetworkOutput apply(Builder& builder, const NetworkInputs& inputs,
                      const NetworkSetting& setting) override {
    return apply_up_to(static_cast<int>(spec_.layers.size()) - 1, builder, inputs, setting);
  }

  ValueId features(Builder& builder, const NetworkInputs& inputs,
                   const std::string& layer) override {
    return apply_up_to(layer.empty() ? before_head() : index_of(layer), builder, inputs, {}).value;
  }

  bool has_layer(const std::string& name) const override {
    return std::ranges::count(spec_.layers, name, &LayerSpec::name) > 0;
  }

  std::vector<NamedLayer> layers() const override {
    return transformed(spec_.layers, [](const LayerSpec& layer) {
      return NamedLayer{layer.name, layer.stage, layer.type};
    });
  }

  void refuse_output(const std::string& prefix, const std::string& problem) override {
    keys_of(spec_.layers.back(), prefix).fail(problem);
  }

 private:
  static Section keys_of(LayerSpec& layer, const std::string& prefix) {
    return {layer.table, fmt::format("layer '{}{}' ({})", prefix, layer.name, layer.type)};
  }

  int index_of(const std::string& name) const {
    const std::vector<std::string> names = transformed(spec_.layers, &LayerSpec::name);
    if (has_layer(name)) return static_cast<int>(std::ranges::find(names, name) - names.begin());
    throw InputError("no layer is named '{}'; {}", name, suggest(name, names));
  }

  int before_head() const {
    for (auto layer = spec_.layers.rbegin(); layer != spec_.layers.rend(); ++layer) {
      if (layer->type == "dense" && layer->inputs[0] >= 0) return layer->inputs[0];
    }
    throw InputError("the classifier ends in no dense layer; name a 'layer'");
  }

  /// The layer to whose input the side input at `index` is joined, or else the network's own input.
  /// There is none if the layers say themselves where it goes.
  std::optional<int> joining_place(const SideInput& input, int index) const {
    try {
      if (!input.before.empty()) return index_of(input.before);
    } catch (const InputError& error) {
      throw JobError("{}: [task]: {}", input.origin, error.what());
    }
    const auto reads_it = [&](const LayerSpec& layer) { return is_among(index, layer.inputs); };
    if (std::ranges::any_of(spec_.layers, reads_it)) return std::nullopt;
    if (!input.skips_encoder) return LayerSpec::network_input;
    const auto enlarging = std::ranges::find_if(spec_.layers, [](const LayerSpec& layer) {
      return layer.type == "conv_transpose" || layer.type == "upsample";
    });
    return enlarging == spec_.layers.end() ? 0 : index_of(enlarging->name);
  }

  NetworkOutput apply_up_to(int last, Builder& builder, const NetworkInputs& inputs,
                            const NetworkSetting& setting) {
    std::map<int, ValueId> values;  // by the indices of LayerSpec::inputs
    std::map<int, ValueIds> joined;
    int side_index = LayerSpec::network_input;
    for (const SideInput& input : spec_.side_inputs) {
      const ValueId value = values[--side_index] = inputs.at(input.name);
      if (const auto place = joining_place(input, side_index)) joined[*place].push_back(value);
    }
    const auto with_joined = [&](int place, ValueId x) {
      for (const ValueId vector : joined[place]) x = add_concat(builder, {x, vector});
      return x;
    };
    values[LayerSpec::network_input] = with_joined(LayerSpec::network_input, inputs.at("input"));

    NetworkOutput result;
    for (int index = 0; index <= last; ++index) {
      LayerSpec& spec = spec_.layers[index];
      const LayerType& type = find_type(spec, spec_);
      const std::string& prefix = builder.use.prefix;
      Layer layer{builder, setting, keys_of(spec, prefix), prefix + spec.name, index == last};
      layer.network = spec_.layers;
      for (const int source : spec.inputs) layer.inputs.push_back(values.at(source));
      check_keys_and_inputs(layer, type);
      builder.program().begin_layer(layer.name);
      builder.use.layer = treatment_of(layer.keys);
      layer.inputs[0] = with_joined(index, layer.inputs[0]);
      result.value = values[index] = build_layer(layer, type);
      result.logits = spec.type == "sigmoid" ? layer.inputs[0] : result.value;
      result.last_type = spec.type;
    }
    builder.use.layer = {};
    return result;
  }

  NetworkSpec& spec_;
};

}  // namespace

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

std::unique_ptr<Network> open_network(NetworkSpec& spec) {
  if (spec.module) return open_module_network(spec);
  return std::make_unique<LayerList>(spec);
}

bool has_tileable_head(const NetworkSpec& network) {
  return !network.module && network.layers.back().type == "dense";
}

std::vector<FlattenedImage> flattened_images(const Graph& graph) {
  const std::vector<LayerInfo>& layers = graph.layers;
  std::vector<FlattenedImage> found;
  for (auto flatten = layers.begin(); flatten != layers.end(); ++flatten) {
    if (flatten == layers.begin() || flatten->type != "flatten" ||
        flatten[-1].output.shape.size() < 4)
      continue;
    const auto next = std::find_if(flatten, layers.end(), [&](const LayerInfo& layer) {
      return layer.type == "dense" || layer.output != flatten->output;
    });
    if (next != layers.end() && next->type == "dense")
      found.push_back({flatten[-1].output, &*next});
  }
  return found;
}

}  // namespace convoy
