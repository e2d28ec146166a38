// Layers that work on each element by itself.
#include "convoy/ops/elementwise.h"

#include "layer.h"

namespace convoy {
namespace {

ValueId gelu_layer(Layer& layer) {
  return layer.apply(
      ops::gelu(layer.keys.choice("approximate", {"none", "tanh"}, "none") == "tanh"));
}

ValueId silu_layer(Layer& layer) {
  return layer.apply(ops::silu());
}

std::string format_sample_shape(const Shape& shape) {
  return format_shape({shape.begin() + 1, shape.end()});
}

/// The shapes must be equal. Broadcasting would hide a shortcut with the wrong channels.
ValueId add_layer(Layer& layer) {
  // In 16 bits, a transformer's residual stream would lose most of what each block adds to it.
  const bool is_stream = layer.input_shape().size() == 3 && layer.network_has("attention");
  ValueId sum = layer.inputs[0];
  for (size_t i = 1; i < layer.inputs.size(); ++i) {
    const Shape shape = layer.builder.type(layer.inputs[i]).shape;
    if (shape != layer.input_shape()) {
      layer.keys.fail(
          "cannot add {} and {}; give both paths the same channels and stride, for example with a "
          "1x1 convolution on the shortcut",
          layer.format_input(), format_sample_shape(shape));
    }
    sum = layer.builder.apply(is_stream ? ops::add_in_fp32() : ops::add(), {sum, layer.inputs[i]});
  }
  return sum;
}

/// Beside images or sequences of this rank, a flat vector stands for the same one at each position.
ValueId with_positions(Builder& builder, ValueId x, size_t rank) {
  Shape shape = builder.type(x).shape;
  if (shape.size() != 2 || rank == 2) return x;
  shape.insert(shape.begin() + 1, rank - 2, 1);
  return builder.apply(ops::reshape(shape), {x});
}

bool are_broadcastable(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t m, int64_t n) { return m == n || m == 1 || n == 1; });
}

ValueId multiply_layer(Layer& layer) {
  Builder& builder = layer.builder;
  const auto shape_of = [&](ValueId x) { return builder.type(x).shape; };
  ValueId product = layer.inputs[0];
  for (size_t i = 1; i < layer.inputs.size(); ++i) {
    const ValueId factor = layer.inputs[i];
    const ValueId a = with_positions(builder, product, shape_of(factor).size());
    const ValueId b = with_positions(builder, factor, shape_of(product).size());
    if (!are_broadcastable(shape_of(a), shape_of(b))) {
      layer.keys.fail(
          "cannot multiply {} and {}; each axis must have the same size in both or a size of 1, "
          "and a flat vector needs a number for each channel",
          format_sample_shape(shape_of(product)), format_sample_shape(shape_of(factor)));
    }
    product = builder.apply(ops::multiply(), {a, b});
  }
  return product;
}

}  // namespace

LayerTypes elementwise_layer_types() {
  return {{"gelu", {"approximate"}, gelu_layer},
          {"silu", {}, silu_layer},
          {"add", {}, add_layer, true},
          {"multiply", {}, multiply_layer, true}};
}

}  // namespace convoy
