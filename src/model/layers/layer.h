// The layer types that job files can name. They follow PyTorch's definitions, defaults and
// initialisation.
#pragma once

#include "convoy/job/section.h"
#include "convoy/model/network.h"

namespace convoy {

constexpr Bounds window_size{1, 1e6};
constexpr Bounds padding_size{0, 1e6};
constexpr Bounds deviation_range{0, 1e6};

/// One layer, while it is built. Its errors are thrown through `keys`, which knows its place.
struct Layer {
  Builder& builder;
  const NetworkSetting& setting;
  Section keys;
  std::string name;
  bool is_last = false;
  ValueIds inputs;
  std::span<const LayerSpec> network;  ///< All layers of its network, itself among them.
  /// With this, weights start normal with that deviation, and biases at 0.
  std::optional<float> init_std;

  bool network_has(std::string_view type) const;
  Shape input_shape() const { return builder.type(inputs[0]).shape; }
  /// The shape of one sample of the input, for messages.
  std::string format_input() const;
  /// Throws InputError unless the input is an image or a volume.
  size_t spatial_axes() const;
  /// Throws InputError unless the input is [sample, position, feature].
  void require_sequence() const;
  /// Throws InputError in a language model, for a layer that `does` something across positions.
  void refuse_in_language_model(const char* does) const;

  ValueId apply(OpPtr op) const { return builder.apply(std::move(op), inputs); }
  /// Uniform within 1 / sqrt(fan_in), as PyTorch starts a parameter.
  Initialiser uniform_for(const std::string& suffix, int64_t fan_in) const;
  /// These start a parameter that way, unless the layer has an init_std.
  Initialiser initialiser_for(const std::string& suffix, int64_t fan_in) const;
  ValueId parameter(const std::string& suffix, const Shape& shape, int64_t fan_in) const;
  /// Declares and reads a weight that starts normal, with `deviation` unless there is an init_std.
  ValueId normal_weight(const Shape& shape, float deviation) const;
  /// Adds the weight, and a bias of `outputs` if it is wanted, to the inputs.
  void add_weight_and_bias(const Shape& weight, int64_t outputs, Variable::Layout layout);
  /// Applies dropout to `x` in training. `suffix` tells apart several masks of one layer.
  ValueId with_dropout(ValueId x, double probability, const std::string& suffix) const;
};

/// Applies an nn.Linear to the last axis of `x`. Its tensors' names are the layer's, then `part`,
/// such as ".q_proj" or nothing, and then ".weight" or ".bias".
ValueId add_linear(Layer& layer, const std::string& part, ValueId x, int64_t units, bool has_bias);

/// What Builder::statistic() takes for a norm whose micro-batches each have `count` values of a
/// channel. Running statistics move once a pass, by the slots' average, and keep the unbiased
/// variance.
struct StatisticRates {
  StatisticRates(double momentum, int64_t count, int64_t slots);

  double keep;
  double take_mean;
  double take_variance;
};

/// Joins `parts` along their channels. Beside images or sequences, a flat vector is repeated at
/// each position.
ValueId add_concat(Builder& builder, ValueIds parts);

/// Scales `x` to `size`, which has an extent for each spatial axis.
ValueId add_resize(Builder& builder, ValueId x, const Shape& size, bool linear);

/// The keys that every layer takes, once blocks and repeats are expanded.
std::vector<std::string> keys_of_all_layers();

struct LayerType {
  std::string name;
  std::vector<std::string> keys;  ///< Beside keys_of_all_layers().
  std::function<ValueId(Layer&)> build;
  bool joins = false;  ///< It reads two or more layers, not one.
};

using LayerTypes = std::vector<LayerType>;

/// The table of all layer types, made from the groups below. A user's program appends its own.
LayerTypes& layer_types();

LayerTypes conv_layer_types();
LayerTypes dense_layer_types();
LayerTypes elementwise_layer_types();
LayerTypes norm_layer_types();
LayerTypes resizing_layer_types();
LayerTypes sequence_layer_types();
LayerTypes attention_layer_types();
LayerTypes transformer_layer_types();

// What PyTorch calls the layers and their arguments, where job files call them otherwise.

/// The job file's key for an argument of PyTorch's layer: "kernel" for a conv's "kernel_size". Any
/// other key is returned as it is.
std::string own_key(const std::string& type, const std::string& key);

/// Renames a layer's keys by own_key(), and removes the arguments that have one possible value
/// here, such as `ceil_mode = false`. Throws JobError for another value, or a key under two names.
void adopt_pytorch_arguments(Section& layer, const std::string& type);

/// The argument that gives the channels or features of the layer's input, such as "in_channels".
/// Empty where it has none.
std::string input_size_key(const std::string& type);

/// The layer type that does the work of PyTorch's class: "max_pool" for "maxpool2d". Any other
/// name is returned as it is.
std::string own_layer_type(const std::string& name);

/// Reads `placement`, `frozen`, `init` and `lr_scale`.
LayerTreatment treatment_of(Section& keys);

}  // namespace convoy
