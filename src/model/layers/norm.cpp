#include "convoy/ops/ops.h"
#include "layer.h"

namespace convoy {
namespace {

float read_eps(Layer& layer, double usual = 1e-5) {
  return static_cast<float>(layer.keys.real("eps", {1e-30, 1}, usual));
}

/// Adds a parameter with a value for each channel to the layer's inputs.
void add_channel_parameter(Layer& layer, const char* suffix, float start) {
  const Shape channels{layer.input_shape().back()};
  layer.inputs.push_back(layer.builder.parameter(layer.name + suffix, channels, constant(start)));
}

/// Adds the weight and the bias to the layer's inputs, and returns eps.
float add_affine(Layer& layer, bool has_bias = true) {
  const float eps = read_eps(layer);
  add_channel_parameter(layer, ".weight", 1);
  if (has_bias) add_channel_parameter(layer, ".bias", 0);
  return eps;
}

/// For a norm whose statistics mix the places of a sequence.
void refuse_if_causal(const Layer& layer) {
  if (!layer.setting.is_causal) return;
  layer.keys.fail(
      "this norm mixes the positions of a text, and so would show a language model the tokens that "
      "follow; use layer_norm");
}

ValueId batch_norm(Layer& layer) {
  refuse_if_causal(layer);
  Builder& builder = layer.builder;
  const float eps = add_affine(layer);
  const double momentum = layer.keys.real("momentum", unit_range, 0.1);
  const TensorType x = builder.type(layer.inputs[0]);
  const StatisticRates rates(momentum, x.rows(), builder.slots());
  const auto statistic = [&](const char* suffix, float start, double take) {
    return builder.statistic(layer.name + suffix, {x.columns()}, start, rates.keep, take);
  };
  const VariableId mean = statistic(".running_mean", 0, rates.take_mean);
  const VariableId variance = statistic(".running_var", 1, rates.take_variance);

  if (!builder.is_training() || builder.use.layer.is_frozen) {
    layer.inputs.insert(layer.inputs.end(), {builder.read(mean), builder.read(variance)});
    const ValueId y = layer.apply(ops::batch_norm_with_statistics(eps));
    // A frozen norm's statistics come from other data, and may do nothing to tame this.
    if (builder.use.layer.is_frozen && !builder.is_bounded(layer.inputs[0])) {
      builder.mark_unbounded(y);
    }
    return y;
  }
  const ValueIds outputs = builder.program().apply_all(ops::batch_norm(eps), layer.inputs);
  builder.observe(mean, outputs[1]);
  builder.observe(variance, outputs[2]);
  return outputs[0];
}

ValueId group_norm(Layer& layer) {
  refuse_if_causal(layer);
  const int64_t channels = layer.input_shape().back();
  const int64_t groups = layer.keys.integer("groups", positive_count);
  if (channels % groups != 0) {
    layer.keys.fail_at("groups", "groups = {} must divide its {} channels", groups, channels);
  }
  const float eps = add_affine(layer);
  return layer.apply(ops::group_norm(groups, eps));
}

/// Repeats a vector for each of so many samples.
ValueId for_each_sample(Builder& builder, ValueId vector, int64_t samples) {
  if (samples == 1) return vector;
  const ValueId row = builder.apply(ops::reshape({1, builder.type(vector).columns()}), {vector});
  return builder.apply(ops::broadcast({samples}), {row});
}

ValueId instance_norm(Layer& layer) {
  refuse_if_causal(layer);
  Builder& builder = layer.builder;
  const Shape x = layer.input_shape();
  if (layer.keys.flag("affine", false)) {
    add_affine(layer);
    for (const size_t i : {1, 2}) layer.inputs[i] = for_each_sample(builder, layer.inputs[i], x[0]);
  } else {
    for (const float value : {1.0F, 0.0F}) {
      layer.inputs.push_back(builder.apply(ops::fill({x[0], x.back()}, value), {}));
    }
  }
  return layer.apply(ops::instance_norm(read_eps(layer)));
}

ValueId layer_norm(Layer& layer) {
  // The default stays out of the resolved job, which a resumed run must match.
  const float eps = add_affine(layer, !layer.keys.has("bias") || layer.keys.flag("bias", true));
  return layer.apply(ops::layer_norm(eps));
}

ValueId rms_norm(Layer& layer) {
  add_channel_parameter(layer, ".weight", 1);
  return layer.apply(ops::rms_norm(read_eps(layer, 1e-6)));
}

}  // namespace

StatisticRates::StatisticRates(double momentum, int64_t count, int64_t slots)
    : keep(1 - momentum),
      take_mean(momentum / static_cast<double>(slots)),
      take_variance(momentum *
                    (static_cast<double>(count) / std::max(static_cast<double>(count - 1), 1.0)) /
                    static_cast<double>(slots)) {}

LayerTypes norm_layer_types() {
  return {{"batch_norm", {"eps", "momentum"}, batch_norm},
          {"group_norm", {"groups", "eps"}, group_norm},
          {"instance_norm", {"eps", "affine"}, instance_norm},
          {"layer_norm", {"eps", "bias"}, layer_norm},
          {"rms_norm", {"eps"}, rms_norm}};
}

}  // namespace convoy
