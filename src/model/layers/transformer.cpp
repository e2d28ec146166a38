// The layers around a transformer's attention: those that make its sequence, read it, or drop a
// branch.
#include "convoy/graph/decoding.h"
#include "convoy/ops/elementwise.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/tensor.h"
#include "layer.h"

namespace convoy {
namespace {

/// GPT-2 and ViT start their positions and class tokens with this deviation.
constexpr float usual_deviation = 0.02F;

ValueId positions(Layer& layer) {
  layer.require_sequence();
  Builder& builder = layer.builder;
  const Shape x = layer.input_shape();
  const int64_t length = layer.keys.integer(
      "length", positive_count, builder.decoding ? builder.decoding->training_length : x[1]);
  if (length < x[1]) {
    layer.keys.fail_at("length", "length = {}, but its input has {} positions; {}", length, x[1],
                       layer.setting.is_causal ? "raise it, or lower task.sequence_length"
                                               : "raise it, or remove the key");
  }
  ValueId table = layer.normal_weight({length, x[2]}, usual_deviation);
  if (builder.decoding) {
    const ValueId places = builder.feed({positions_feed, {x[1]}, DType::i32});
    table = builder.apply(ops::embedding(), {places, table});
  } else if (length > x[1]) {
    table = builder.apply(ops::slice(0, {0, x[1]}), {table});
  }
  return builder.apply(ops::add_in_fp32(), {layer.inputs[0], table});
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

/// x[sample, spatial..., channel] -> [sample, patch, the values of a patch].
ValueId cut_into_patches(Builder& builder, ValueId x, const Shape& size) {
  const TensorType type = builder.type(x);
  // Each side splits into its patches and the places within one, and all of the former go first.
  Shape split{type.shape[0]};
  ops::AxisList order{0};
  ops::AxisList within;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    order.push_back(std::ssize(split));
    within.push_back(std::ssize(split) + 1);
    split.insert(split.end(), {type.shape[axis + 1] / size[axis], size[axis]});
  }
  split.back() *= type.columns();
  append(order, within);
  const ValueId moved =
      builder.apply(ops::permute(order), {builder.apply(ops::reshape(split), {x})});
  const int64_t values = element_count(size) * type.columns();
  return builder.apply(ops::reshape({split[0], type.elements() / split[0] / values, values}),
                       {moved});
}

/// It has the weight of a convolution whose stride is its kernel, and does that one's work as a
/// single matrix product.
ValueId patches(Layer& layer) {
  Builder& builder = layer.builder;
  const Shape size = read_patch_size(layer);
  const int64_t units = layer.keys.integer("units", positive_count);
  Shape filter = size;
  filter.insert(filter.begin(), units);
  filter.push_back(layer.input_shape().back());
  layer.add_weight_and_bias(filter, units, Variable::Layout::filter);
  layer.inputs[0] = cut_into_patches(builder, layer.inputs[0], size);
  layer.inputs[1] =
      builder.apply(ops::reshape({units, element_count(filter) / units}), {layer.inputs[1]});
  return layer.apply(ops::dense());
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
  const ValueId tokens = builder.apply(ops::expand({x[0], 1, x[2]}), {token});
  return builder.apply(ops::concat(1), {tokens, layer.inputs[0]});
}

/// A negative position counts from the end.
ValueId select_position(Layer& layer) {
  layer.require_sequence();
  layer.refuse_in_language_model("takes one position for the whole text");
  const auto length = static_cast<double>(layer.input_shape()[1]);
  return layer.apply(ops::select(1, layer.keys.integer("position", {-length, length - 1}, 0)));
}

/// It is dropout with one draw for each sample.
ValueId stochastic_depth(Layer& layer) {
  Builder& builder = layer.builder;
  const double probability = layer.keys.real("p", unit_range);
  if (!builder.is_training() || probability == 0) return layer.inputs[0];
  Shape per_sample = layer.input_shape();
  std::fill(per_sample.begin() + 1, per_sample.end(), 1);
  const ValueId ones = builder.apply(ops::fill(per_sample, 1), {});
  return builder.apply(ops::multiply(),
                       {layer.inputs[0], layer.with_dropout(ones, probability, "")});
}

}  // namespace

LayerTypes transformer_layer_types() {
  return {{"positions", {"length"}, positions},
          {"patches", {"size", "units", "bias"}, patches},
          {"class_token", {}, class_token},
          {"select", {"position"}, select_position},
          {"stochastic_depth", {"p"}, stochastic_depth}};
}

}  // namespace convoy
