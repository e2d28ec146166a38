#include <algorithm>
#include <utility>

#include "convoy/kernels/axis_mix.h"
#include "convoy/ops/ops.h"
#include "layer.h"

namespace convoy {
namespace {

/// The keys that all convolutions have.
struct ConvKeys {
  explicit ConvKeys(Layer& layer)
      : inputs(layer.input_shape().back()),
        has_bounded_input(layer.builder.is_bounded(layer.inputs[0])) {
    Section& keys = layer.keys;
    const size_t axes = layer.spatial_axes();
    channels = keys.integer("channels", positive_count);
    window = {.kernel = keys.per_axis("kernel", axes, window_size),
              .stride = keys.per_axis("stride", axes, window_size, Shape{1}),
              .dilation = keys.per_axis("dilation", axes, window_size, Shape{1})};
    read_padding(keys);
    groups = keys.integer("groups", positive_count, 1);
    if (inputs % groups != 0 || channels % groups != 0) {
      keys.fail_at("groups",
                   "groups = {} must divide both its {} input channels and its {} output channels",
                   groups, inputs, channels);
    }
  }

  Shape filter(int64_t first, int64_t last) const {
    Shape shape = window.kernel;
    shape.insert(shape.begin(), first);
    shape.push_back(last / groups);
    return shape;
  }

  int64_t inputs;
  bool has_bounded_input;
  int64_t channels = 0;
  int64_t groups = 1;
  ops::Window window;
  /// The spatial axes, from 0, that "same" pads by one more at the end than at the start.
  std::vector<size_t> uneven_axes;

 private:
  void read_padding(Section& keys) {
    const size_t axes = window.kernel.size();
    if (!keys.has("padding", Tree::Kind::text)) {
      window.padding = keys.per_axis("padding", axes, padding_size, Shape{0});
      return;
    }
    window.padding.assign(axes, 0);
    if (keys.choice("padding", {"same", "valid"}) == "valid") return;
    for (size_t i = 0; i < axes; ++i) {
      if (window.stride[i] != 1) {
        keys.fail_at("padding", "\"same\" needs stride 1; give the padding as a number");
      }
      const int64_t total = (window.kernel[i] - 1) * window.dilation[i];
      window.padding[i] = total / 2;
      if (total % 2 != 0) uneven_axes.push_back(i);
    }
  }
};

/// A convolution pads both ends alike, so the odd zero is added to its input first, as in PyTorch.
void pad_uneven_axes(Layer& layer, const ConvKeys& conv) {
  for (const size_t axis : conv.uneven_axes) {
    const int64_t extent = layer.input_shape()[axis + 1];
    layer.inputs[0] =
        layer.apply(ops::pad(static_cast<int64_t>(axis) + 1, {0, extent}, extent + 1));
  }
}

/// Wraps the input around by all of the padding, which leaves none for the convolution.
void pad_circularly(Layer& layer, ConvKeys& conv) {
  const Shape before = std::exchange(conv.window.padding, Shape(conv.window.kernel.size(), 0));
  Shape after = before;
  for (const size_t axis : conv.uneven_axes) ++after[axis];
  if (std::ranges::max(after) > 0) layer.inputs[0] = layer.apply(ops::circular_pad(before, after));
}

/// Adds the padding that a convolution cannot do itself.
void pad_input(Layer& layer, ConvKeys& conv) {
  const bool is_circular = layer.keys.has("padding_mode") &&
                           layer.keys.choice("padding_mode", {"zeros", "circular"}) == "circular";
  if (is_circular) return pad_circularly(layer, conv);
  pad_uneven_axes(layer, conv);
}

ValueId conv(Layer& layer) {
  ConvKeys conv(layer);
  pad_input(layer, conv);
  layer.add_weight_and_bias(conv.filter(conv.channels, conv.inputs), conv.channels,
                            Variable::Layout::filter);
  return layer.apply(ops::conv(conv.window, conv.groups, conv.has_bounded_input));
}

ValueId conv_transpose(Layer& layer) {
  if (Shape x = layer.input_shape(); x.size() == 2) {  // An image of one pixel.
    const size_t listed = layer.keys.raw("kernel").items().size();
    x.insert(x.begin() + 1,
             listed == 2 || listed == 3 ? listed : std::max<size_t>(layer.setting.image_axes, 1),
             1);
    layer.inputs[0] = layer.apply(ops::reshape(x));
  }
  const ConvKeys conv(layer);
  if (!conv.uneven_axes.empty()) {
    layer.keys.fail_at("padding",
                       "\"same\" needs an odd kernel here; give the padding as a number");
  }
  const Shape& stride = conv.window.stride;
  const Shape extra = layer.keys.per_axis("output_padding", stride.size(), padding_size, Shape{0});
  for (size_t i = 0; i < stride.size(); ++i) {
    if (extra[i] < stride[i]) continue;
    layer.keys.fail_at("output_padding", "output_padding = {} must be below the stride of {}",
                       extra[i], stride[i]);
  }
  layer.add_weight_and_bias(conv.filter(conv.inputs, conv.channels), conv.channels,
                            Variable::Layout::filter);
  return layer.apply(ops::conv_transpose(conv.window, extra, conv.groups, conv.has_bounded_input));
}

/// One part of the unitary Fourier transform of the filter that `spatial` gives.
Initialiser spectrum_of(const Initialiser& spatial, const Shape& kernel, bool imaginary) {
  return [=](std::span<float> values) {
    const int64_t taps = element_count(kernel);
    std::vector<float> matrix(checked_mul(taps, taps));
    kernels::FourierMatrix inverse{{1, 1, 1}, imaginary, matrix.data()};
    std::ranges::copy_backward(kernel, inverse.extent + 3);
    for (int64_t i = 0; i < taps * taps; ++i) inverse.run(i / taps, i % taps);

    spatial(values);
    for (auto first = values.begin(); first != values.end(); first += taps) {
      const std::vector<float> filter(first, first + taps);
      for (int64_t frequency = 0; frequency < taps; ++frequency) {
        float& sum = first[frequency] = 0;
        for (int64_t tap = 0; tap < taps; ++tap)
          sum += matrix[tap * taps + frequency] * filter[tap];
      }
    }
  };
}

/// It starts as the conv of the same name would.
ValueId spectral_conv(Layer& layer) {
  Builder& builder = layer.builder;
  ConvKeys conv(layer);
  pad_input(layer, conv);
  const Shape filter = conv.filter(conv.channels, conv.inputs);
  const int64_t fan_in = element_count(filter) / conv.channels;
  const Initialiser spatial = layer.initialiser_for(".weight", fan_in);
  ValueIds parts;
  for (const bool imaginary : {false, true}) {
    const ValueId spectrum = builder.parameter(
        layer.name + (imaginary ? ".weight_imag" : ".weight_real"), filter,
        spectrum_of(spatial, conv.window.kernel, imaginary), Variable::Layout::filter);
    parts.push_back(builder.apply(ops::filter_of_spectrum(imaginary), {spectrum}));
  }
  layer.inputs.push_back(builder.apply(ops::add(), parts));
  if (layer.keys.flag("bias", true)) {
    layer.inputs.push_back(layer.parameter(".bias", {conv.channels}, fan_in));
  }
  return layer.apply(ops::conv(conv.window, conv.groups, conv.has_bounded_input));
}

}  // namespace

LayerTypes conv_layer_types() {
  const std::vector<std::string> keys{"channels", "kernel", "stride", "padding",
                                      "dilation", "groups", "bias",   "padding_mode"};
  LayerTypes types{{"conv", keys, conv},
                   {"spectral_conv", keys, spectral_conv},
                   {"conv_transpose", keys, conv_transpose}};
  types.back().keys.back() = "output_padding";  // in place of padding_mode
  return types;
}

}  // namespace convoy
