// Pooling and upsampling.
#include "convoy/ops/ops.h"
#include "layer.h"

namespace convoy {
namespace {

template <OpPtr (*make_op)(const ops::Window&)>
ValueId pool(Layer& layer) {
  const size_t axes = layer.spatial_axes();
  const Shape kernel = layer.keys.per_axis("kernel", axes, window_size);
  return layer.apply(
      make_op({kernel, layer.keys.per_axis("stride", axes, window_size, kernel),
               layer.keys.per_axis("padding", axes, padding_size, Shape{0}), Shape(axes, 1)}));
}

ValueId global_average_pool(Layer& layer) {
  layer.spatial_axes();
  return layer.apply(ops::global_average_pool());
}

ValueId spectral_pool(Layer& layer) {
  const Shape x = layer.input_shape();
  const Shape size = layer.keys.per_axis("size", layer.spatial_axes(), window_size);
  ValueId y = layer.inputs[0];
  for (size_t i = 0; i < size.size(); ++i) {
    if (size[i] > x[i + 1]) {
      layer.keys.fail_at("size", "cannot keep {} frequencies of {}; give a smaller size",
                         format_shape(size), layer.format_input());
    }
    if (size[i] < x[i + 1]) y = layer.builder.apply(ops::low_pass(i + 1, size[i]), {y});
  }
  return y;
}

ValueId upsample(Layer& layer) {
  Section& keys = layer.keys;
  const size_t axes = layer.spatial_axes();
  if (keys.has("size") && keys.has("scale_factor")) {
    keys.fail_at("size", "found both 'size' and 'scale_factor'; keep one");
  }
  Shape size = keys.has("size") ? keys.per_axis("size", axes, window_size)
                                : keys.per_axis("scale_factor", axes, {1, 1000}, Shape{2});
  for (size_t i = 0; i < axes && !keys.has("size"); ++i) size[i] *= layer.input_shape()[i + 1];
  const std::string mode =
      keys.choice("mode", {"nearest", "linear", axes == 2 ? "bilinear" : "trilinear"}, "nearest");
  return add_resize(layer.builder, layer.inputs[0], size, mode != "nearest");
}

}  // namespace

ValueId add_resize(Builder& builder, ValueId x, const Shape& size, bool linear) {
  // The innermost axis has the shortest rows, so it goes while the tensor is smallest.
  for (size_t axis = size.size(); axis > 0; --axis) {
    if (builder.type(x).shape[axis] == size[axis - 1]) continue;
    x = builder.apply(ops::interpolate(axis, size[axis - 1], linear), {x});
  }
  return x;
}

LayerTypes resizing_layer_types() {
  return {{"max_pool", {"kernel", "stride", "padding"}, pool<ops::max_pool>},
          {"avg_pool", {"kernel", "stride", "padding"}, pool<ops::average_pool>},
          {"global_avg_pool", {}, global_average_pool},
          {"spectral_pool", {"size"}, spectral_pool},
          {"upsample", {"scale_factor", "size", "mode"}, upsample}};
}

}  // namespace convoy
