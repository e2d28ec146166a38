#include "layer.h"

#include <algorithm>
#include <cmath>

#include "convoy/ops/ops.h"

namespace convoy {
namespace {

template <OpPtr (*make_op)()>
ValueId plain(Layer& layer) {
  return layer.apply(make_op());
}

ValueId leaky_relu(Layer& layer) {
  const double slope = layer.keys.real("negative_slope", {-1e9, 1e9}, 0.01);
  return layer.apply(ops::leaky_relu(static_cast<float>(slope)));
}

ValueId dropout(Layer& layer) {
  return layer.with_dropout(layer.inputs[0], layer.keys.real("p", unit_range, 0.5), "");
}

ValueId concat(Layer& layer) {
  return add_concat(layer.builder, layer.inputs);
}

ValueId flatten(Layer& layer) {
  layer.refuse_in_language_model("joins all positions of a text");
  return layer.apply(ops::flatten());
}

/// As nn.Flatten and then nn.Unflatten would.
ValueId reshape(Layer& layer) {
  layer.refuse_in_language_model("moves values between the positions of a text");
  const Shape x = layer.input_shape();
  const int64_t size = element_count(x) / x[0];
  Shape shape = layer.keys.integers("shape", {-1, positive_count.highest});
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  const bool is_shape = !shape.empty() && shape.size() <= 4;
  if (!is_shape || std::ranges::min(shape) < 1) {
    layer.keys.fail_at(
        "shape",
        "write 'shape' channels last, as [length, channels], [height, width, channels] or [depth, "
        "height, width, channels], with at most one -1");
  }
  if (open != shape.end()) *open = std::max<int64_t>(size / element_count(shape), 1);
  if (element_count(shape) != size) {
    layer.keys.fail_at("shape", "{} has {} values, but its input of {} has {}; make them equal",
                       format_shape(shape), element_count(shape), layer.format_input(), size);
  }
  const ValueId flat = x.size() == 2 ? layer.inputs[0] : layer.apply(ops::flatten());
  return layer.builder.apply(ops::unflatten(shape), {flat});
}

}  // namespace

std::string Layer::format_input() const {
  const Shape x = input_shape();
  return format_shape({x.begin() + 1, x.end()});
}

size_t Layer::spatial_axes() const {
  const Shape x = input_shape();
  // Along a text, a window would show a language model the tokens that follow.
  if (x.size() == 3 && setting.is_causal) {
    keys.fail("needs images or volumes, but its input is a sequence");
  }
  if (x.size() == 2) {
    keys.fail(
        "needs images or volumes, but its input is a flat vector of {}; move it before the layer "
        "that flattens, or put a reshape before it",
        x[1]);
  }
  return x.size() - 2;
}

void Layer::require_sequence() const {
  if (input_shape().size() == 3) return;
  keys.fail(
      "needs a sequence, but its input is {}; it belongs after an embedding or patches, or on "
      "signals",
      format_input());
}

void Layer::refuse_in_language_model(const char* does) const {
  if (!setting.is_causal) return;
  keys.fail("it {}, and so would show a language model the tokens that follow; remove it", does);
}

bool Layer::network_has(std::string_view type) const {
  return std::ranges::find(network, type, &LayerSpec::type) != network.end();
}

Initialiser Layer::uniform_for(const std::string& suffix, int64_t fan_in) const {
  const auto bound = static_cast<float>(1 / std::sqrt(static_cast<double>(fan_in)));
  return uniform(bound, builder.random_key(name + suffix));
}

Initialiser Layer::initialiser_for(const std::string& suffix, int64_t fan_in) const {
  if (!init_std) return uniform_for(suffix, fan_in);
  if (suffix.substr(suffix.rfind('.')).starts_with(".bias")) return constant(0);
  return normal(builder.random_key(name + suffix), *init_std);
}

ValueId Layer::parameter(const std::string& suffix, const Shape& shape, int64_t fan_in) const {
  return builder.parameter(name + suffix, shape, initialiser_for(suffix, fan_in));
}

ValueId Layer::normal_weight(const Shape& shape, float deviation) const {
  const std::string weight = name + ".weight";
  return builder.parameter(weight, shape,
                           normal(builder.random_key(weight), init_std.value_or(deviation)));
}

void Layer::add_weight_and_bias(const Shape& weight, int64_t outputs, Variable::Layout layout) {
  const int64_t fan_in = element_count(weight) / weight[0];
  inputs.push_back(
      builder.parameter(name + ".weight", weight, initialiser_for(".weight", fan_in), layout));
  if (keys.flag("bias", true)) inputs.push_back(parameter(".bias", {outputs}, fan_in));
}

ValueId Layer::with_dropout(ValueId x, double probability, const std::string& suffix) const {
  if (!builder.is_training() || probability == 0) return x;
  const uint64_t key = builder.random_key(name + suffix + builder.use.pass);
  return builder.apply(ops::dropout(static_cast<float>(probability), key),
                       {x, builder.slot_info()});
}

ValueId add_concat(Builder& builder, ValueIds parts) {
  const auto rank = [&](ValueId part) { return builder.type(part).shape.size(); };
  const Shape shape = builder.type(std::ranges::max(parts, {}, rank)).shape;
  for (ValueId& part : parts) {
    if (rank(part) > 2 || shape.size() == 2) continue;
    part = builder.apply(ops::broadcast({shape.begin() + 1, shape.end() - 1}), {part});
  }
  return builder.apply(ops::concat(), parts);
}

std::vector<std::string> keys_of_all_layers() {
  std::vector<std::string> keys{"type", "name", "from", "placement", "stage"};
  keys.insert(keys.end(), inherited_layer_keys.begin(), inherited_layer_keys.end());
  return keys;
}

LayerTypes& layer_types() {
  static LayerTypes types = [] {
    LayerTypes all = conv_layer_types();
    const LayerTypes own{
        {"relu", {}, plain<ops::relu>},  {"leaky_relu", {"negative_slope"}, leaky_relu},
        {"tanh", {}, plain<ops::tanh>},  {"sigmoid", {}, plain<ops::sigmoid>},
        {"dropout", {"p"}, dropout},     {"flatten", {}, flatten},
        {"reshape", {"shape"}, reshape}, {"concat", {}, concat, true}};
    for (const LayerTypes& more :
         {dense_layer_types(), own, elementwise_layer_types(), norm_layer_types(),
          resizing_layer_types(), sequence_layer_types(), attention_layer_types(),
          transformer_layer_types()}) {
      append(all, more);
    }
    return all;
  }();
  return types;
}

}  // namespace convoy
