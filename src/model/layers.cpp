// Layers follow PyTorch's definitions, defaults and initialisation.
#include "layers.h"

#include <cmath>

#include "convoy/ops/ops.h"

namespace convoy {
namespace {

constexpr Bounds window_size{1, 1e6};
constexpr Bounds padding_size{0, 1e6};

ValueId apply(Layer& layer, OpPtr op) {
  return layer.builder.program().apply(std::move(op), layer.inputs);
}

size_t spatial_axes(const Layer& layer) {
  const Shape x = layer.input_shape();
  if (x.size() == 2) {
    layer.keys.fail(cat("needs images or volumes, but its input is a flat vector of ", x[1],
                        "; move it before the layer that flattens"));
  }
  return x.size() - 2;
}

/// Adds the weight, and the bias if wanted, to the layer's inputs.
void add_weight_and_bias(Layer& layer, const Shape& weight) {
  const int64_t fan_in = element_count(weight) / weight[0];
  const auto bound = static_cast<float>(1 / std::sqrt(static_cast<double>(fan_in)));
  const auto add = [&](const char* suffix, const Shape& shape) {
    const std::string name = layer.name + suffix;
    layer.inputs.push_back(
        layer.builder.parameter(name, shape, uniform(bound, layer.builder.random_key(name))));
  };
  add(".weight", weight);
  if (layer.keys.flag("bias", true)) add(".bias", {weight[0]});
}

Shape conv_padding(Section& keys, const ops::Window& window) {
  const size_t axes = window.kernel.size();
  if (!keys.has("padding", Tree::Kind::text)) {
    return keys.per_axis("padding", axes, padding_size, Shape{0});
  }
  Shape padding(axes, 0);
  if (keys.choice("padding", {"same", "valid"}) == "valid") return padding;
  for (size_t i = 0; i < axes; ++i) {
    const int64_t total = (window.kernel[i] - 1) * window.dilation[i];
    if (total % 2 != 0 || window.stride[i] != 1) {
      keys.fail_at("padding",
                   "\"same\" needs stride 1 and an odd kernel; give the padding as a number");
    }
    padding[i] = total / 2;
  }
  return padding;
}

ValueId conv(Layer& layer) {
  Section& keys = layer.keys;
  const size_t axes = spatial_axes(layer);
  const int64_t inputs = layer.input_shape().back();
  const int64_t channels = keys.integer("channels", positive_count);
  ops::Window window{.kernel = keys.per_axis("kernel", axes, window_size),
                     .stride = keys.per_axis("stride", axes, window_size, Shape{1}),
                     .dilation = keys.per_axis("dilation", axes, window_size, Shape{1})};
  window.padding = conv_padding(keys, window);
  const int64_t groups = keys.integer("groups", positive_count, 1);
  if (inputs % groups != 0 || channels % groups != 0) {
    keys.fail_at("groups", cat("groups = ", groups, " must divide both its ", inputs,
                               " input channels and its ", channels, " output channels"));
  }
  Shape filter = window.kernel;
  filter.insert(filter.begin(), channels);
  filter.push_back(inputs / groups);
  add_weight_and_bias(layer, filter);
  return apply(layer, ops::conv(window, groups));
}

ValueId dense(Layer& layer) {
  const Shape x = layer.input_shape();
  if (x.size() != 2) {
    layer.keys.fail(cat("needs a flat vector, but its input is ",
                        format_shape({x.begin() + 1, x.end()}),
                        "; put a flatten or global_avg_pool layer before it"));
  }
  add_weight_and_bias(layer, {layer.keys.integer("units", positive_count), x[1]});
  return apply(layer, ops::dense());
}

ValueId batch_norm(Layer& layer) {
  Builder& builder = layer.builder;
  Program& program = builder.program();
  const auto eps = static_cast<float>(layer.keys.real("eps", {1e-30, 1}, 1e-5));
  const double momentum = layer.keys.real("momentum", unit_range, 0.1);
  const Shape channels{layer.input_shape().back()};
  const auto count = static_cast<double>(program.type(layer.inputs[0]).rows());

  layer.inputs.push_back(builder.parameter(layer.name + ".weight", channels, constant(1)));
  layer.inputs.push_back(builder.parameter(layer.name + ".bias", channels, constant(0)));
  // Running statistics move once a step, by the slots' average. The variance is the unbiased one.
  const auto statistic = [&](const char* suffix, float start, double correction) {
    const double take = momentum * correction / static_cast<double>(builder.slots());
    return builder.declare({layer.name + suffix, channels, Variable::Role::statistic,
                            constant(start), ops::blend(1 - momentum, take)});
  };
  const VariableId mean = statistic(".running_mean", 0, 1);
  const VariableId variance = statistic(".running_var", 1, count / std::max(count - 1, 1.0));

  if (!builder.is_training()) {
    layer.inputs.push_back(program.read(mean, channels));
    layer.inputs.push_back(program.read(variance, channels));
    return apply(layer, ops::batch_norm_with_statistics(eps));
  }
  const ValueIds outputs = program.apply_all(ops::batch_norm(eps), layer.inputs);
  program.contribute(mean, outputs[1]);
  program.contribute(variance, outputs[2]);
  return outputs[0];
}

template <OpPtr (*make_op)(const ops::Window&)>
ValueId pool(Layer& layer) {
  const size_t axes = spatial_axes(layer);
  const Shape kernel = layer.keys.per_axis("kernel", axes, window_size);
  return apply(layer, make_op({kernel, layer.keys.per_axis("stride", axes, window_size, kernel),
                               layer.keys.per_axis("padding", axes, padding_size, Shape{0}),
                               Shape(axes, 1)}));
}

template <OpPtr (*make_op)()>
ValueId plain(Layer& layer) {
  return apply(layer, make_op());
}

ValueId leaky_relu(Layer& layer) {
  const double slope = layer.keys.real("negative_slope", not_negative, 0.01);
  return apply(layer, ops::leaky_relu(static_cast<float>(slope)));
}

ValueId dropout(Layer& layer) {
  const auto probability = static_cast<float>(layer.keys.real("p", unit_range, 0.5));
  if (!layer.builder.is_training() || probability == 0) return layer.inputs[0];
  layer.inputs.push_back(layer.builder.slot_info());
  return apply(layer, ops::dropout(probability, layer.builder.random_key(layer.name)));
}

ValueId add(Layer& layer) {
  ValueId sum = layer.inputs[0];
  for (size_t i = 1; i < layer.inputs.size(); ++i) {
    sum = layer.builder.program().apply(ops::add(), {sum, layer.inputs[i]});
  }
  return sum;
}

}  // namespace

const std::vector<LayerType>& layer_types() {
  static const std::vector<LayerType> types{
      {"conv", {"channels", "kernel", "stride", "padding", "dilation", "groups", "bias"}, conv},
      {"dense", {"units", "bias"}, dense},
      {"batch_norm", {"eps", "momentum"}, batch_norm},
      {"max_pool", {"kernel", "stride", "padding"}, pool<ops::max_pool>},
      {"avg_pool", {"kernel", "stride", "padding"}, pool<ops::average_pool>},
      {"global_avg_pool", {}, plain<ops::global_average_pool>},
      {"relu", {}, plain<ops::relu>},
      {"leaky_relu", {"negative_slope"}, leaky_relu},
      {"tanh", {}, plain<ops::tanh>},
      {"sigmoid", {}, plain<ops::sigmoid>},
      {"dropout", {"p"}, dropout},
      {"flatten", {}, plain<ops::flatten>},
      {"add", {}, add, true},
      {"concat", {}, plain<ops::concat>, true}};
  return types;
}

}  // namespace convoy
