// The layers around a transformer's attention: those that make its sequence, read it, or drop a
// branch.
#include "convoy/ops/ops.h"
#include "layer.h"

namespace convoy {
namespace {

/// GPT-2 and ViT start their positions and class tokens with this deviation.
constexpr float usual_deviation = 0.02F;

/// x[rest...] -> the same for each of so many samples.
ValueId for_all_samples(Builder& builder, ValueId x, int64_t samples) {
  Shape shape = builder.type(x).shape;
  const ValueId row = builder.apply(ops::reshape({1, element_count(shape)}), {x});
  shape.insert(shape.begin(), samples);
  return builder.apply(ops::reshape(shape), {builder.apply(ops::broadcast({samples}), {row})});
}

ValueId positions(Layer& layer) {
  layer.require_sequence();
  Builder& builder = layer.builder;
  const Shape x = layer.input_shape();
  const int64_t length = layer.keys.integer("length", positive_count, x[1]);
  if (length < x[1]) {
    layer.keys.fail_at("length", "length = {}, but its input has {} positions; {}", length, x[1],
                       layer.setting.is_causal ? "raise it, or lower task.sequence_length"
                                               : "raise it, or remove the key");
  }
  ValueId table = layer.normal_weight({length, x[2]}, usual_deviation);
  if (length > x[1]) table = builder.apply(ops::slice(0, {0, x[1]}), {table});
  return builder.apply(ops::add(), {layer.inputs[0], for_all_samples(builder, table, x[0])});
}

Shape read_patch_size(Layer& layer) {
  const Shape x = layer.input_shape();
  Shape size = layer.keys.per_axis("size", layer.spatial_axes(), window_size);
  for (size_t axis = 0; axis < size.size(); ++axis) {
    if (x[axis + 1] % size[axis] == 0) continue;
    layer.keys.fail_at("size",
                       "patches of {} do not tile its input of {}; choose a size that divides each "
                       "side, or crop the input",
                       format_shape(size), layer.format_input());
  }
  return size;
}

/// It computes what a convolution whose stride is its kernel does, and has that one's weight.
ValueId patches(Layer& layer) {
  Builder& builder = layer.builder;
  const Shape x = layer.input_shape();
  const Shape size = read_patch_size(layer);
  const int64_t units = layer.keys.integer("units", positive_count);
  Shape filter = size;
  filter.insert(filter.begin(), units);
  filter.push_back(x.back());
  layer.add_weight_and_bias(filter, units, Variable::Layout::filter);
  const ValueId y =
      layer.apply(ops::conv({size, size, Shape(size.size(), 0), Shape(size.size(), 1)}, 1));
  return builder.apply(ops::reshape({x[0], builder.type(y).rows() / x[0], units}), {y});
}

ValueId class_token(Layer& layer) {
  layer.require_sequence();
  if (layer.setting.is_causal) {
    layer.keys.fail(
        "a language model scores each token at its own position, and this layer adds a "
        "position; remove it");
  }
  Builder& builder = layer.builder;
  const Shape x = layer.input_shape();
  const ValueId token = layer.normal_weight({x[2]}, usual_deviation);
  const ValueId flat = layer.apply(ops::reshape({x[0], x[1] * x[2]}));
  const ValueId joined =
      builder.apply(ops::concat(), {for_all_samples(builder, token, x[0]), flat});
  return builder.apply(ops::reshape({x[0], x[1] + 1, x[2]}), {joined});
}

/// A negative position counts from the end.
ValueId select_position(Layer& layer) {
  layer.require_sequence();
  layer.refuse_in_language_model("takes one position for the whole text");
  const Shape x = layer.input_shape();
  const auto length = static_cast<double>(x[1]);
  const int64_t position = (layer.keys.integer("position", {-length, length - 1}, 0) + x[1]) % x[1];
  const ValueId row = layer.apply(ops::slice(1, {position, position + 1}));
  return layer.builder.apply(ops::reshape({x[0], x[2]}), {row});
}

}  // namespace

LayerTypes transformer_layer_types() {
  return {{"positions", {"length"}, positions},
          {"patches", {"size", "units", "bias"}, patches},
          {"class_token", {}, class_token},
          {"select", {"position"}, select_position}};
}

}  // namespace convoy
