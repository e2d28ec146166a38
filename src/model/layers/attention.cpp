// Self-attention, with its four projections.
#include "convoy/ops/attention.h"

#include "convoy/graph/decoding.h"
#include "convoy/ops/decoding.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/rotary.h"
#include "layer.h"

namespace convoy {
namespace {

struct Heads {
  int64_t count = 0;
  int64_t kv_count = 0;  ///< Keys and values may have fewer heads, which groups of queries share.
  int64_t size = 0;
};

Heads read_heads(Layer& layer) {
  constexpr Bounds modest{1, 1e6};
  Section& keys = layer.keys;
  const int64_t width = layer.input_shape().back();
  const int64_t count = keys.integer("heads", modest);
  const int64_t kv_count = keys.integer("kv_heads", modest, count);
  if (count % kv_count != 0) {
    keys.fail_at("kv_heads", "kv_heads = {} must divide heads = {}", kv_count, count);
  }
  if (!keys.has("head_size") && width % count != 0) {
    keys.fail_at("heads", "heads = {} must divide its input's {} features; or give a head_size",
                 count, width);
  }
  return {count, kv_count, keys.integer("head_size", modest, width / count)};
}

bool read_causal(Layer& layer) {
  const bool is_causal = layer.keys.flag("causal", layer.setting.is_causal);
  if (layer.setting.is_causal && !is_causal) {
    layer.keys.fail_at("causal",
                       "causal = false would show a language model the tokens that follow; remove "
                       "the key");
  }
  return is_causal;
}

ops::RotaryScaling read_rotary_scaling(Section& keys) {
  constexpr Bounds positive{1e-9, 1e9};
  const ops::RotaryScaling scaling{
      keys.real("factor", {1, 1e9}), keys.real("low_freq_factor", positive),
      keys.real("high_freq_factor", positive), keys.integer("original_length", positive_count)};
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    keys.fail_at("high_freq_factor", "high_freq_factor must be above low_freq_factor = {}",
                 scaling.low_freq_factor);
  }
  return scaling;
}

std::optional<ops::RotaryOptions> read_rotary(Layer& layer) {
  ops::RotaryOptions options;
  if (!layer.keys.has("rotary", Tree::Kind::table)) {
    return layer.keys.flag("rotary", false) ? std::optional(options) : std::nullopt;
  }
  Section keys = layer.keys.section("rotary");
  keys.allow({"base", "factor", "low_freq_factor", "high_freq_factor", "original_length"});
  options.base = keys.real("base", {1, 1e30}, options.base);
  if (keys.table().keys().size() > 1) options.scaling = read_rotary_scaling(keys);
  return options;
}

/// The table's name says all that decides its values, so layers that agree on those share it.
ValueId read_rotary_table(Builder& builder, const ops::RotaryOptions& options, int64_t length,
                          int64_t head_size) {
  std::string name = fmt::format("rotary/{}x{}/{}", length, head_size, options.base);
  if (const auto& scaling = options.scaling) {
    name += fmt::format("/{}/{}/{}/{}", scaling->factor, scaling->low_freq_factor,
                        scaling->high_freq_factor, scaling->original_length);
  }
  const auto fill = [=](std::span<float> table) {
    ops::fill_rotary_table(options, head_size, table);
  };
  return builder.read(builder.declare({name, {length, head_size}, Variable::Role::constant, fill}));
}

ValueId feed_first_position(Builder& builder) {
  return builder.feed({first_position_feed, {}, DType::i32});
}

/// Applies rotary positions to the queries and the keys, if the layer has them.
void rotate_heads(Layer& layer, ValueId& queries, ValueId& keys) {
  const std::optional<ops::RotaryOptions> options = read_rotary(layer);
  if (!options) return;
  Builder& builder = layer.builder;
  const Shape shape = builder.type(queries).shape;
  if (shape[3] % 2 != 0) {
    layer.keys.fail_at("rotary",
                       "rotary positions turn pairs of features, but a head has {}; make "
                       "head_size even",
                       shape[3]);
  }
  const int64_t length = builder.decoding ? builder.decoding->capacity : shape[1];
  ValueIds inputs{no_value, read_rotary_table(builder, *options, length, shape[3])};
  if (builder.decoding) inputs.push_back(feed_first_position(builder));
  for (ValueId* heads : {&queries, &keys}) {
    inputs[0] = *heads;
    *heads = builder.apply(ops::rotary(), inputs);
  }
}

/// Appends the keys or values `x` to those of the earlier tokens, and returns them all.
ValueId append_to_cache(Builder& builder, const std::string& name, ValueId x) {
  Shape shape = builder.type(x).shape;
  shape[1] = builder.decoding.value().capacity;
  const ValueId cache = builder.read(builder.declare({name, shape, Variable::Role::state}));
  return builder.apply(ops::write_cache(), {cache, x, feed_first_position(builder)});
}

/// `inputs` are the queries, the keys and the values.
ValueId attend(Layer& layer, ValueIds inputs) {
  Builder& builder = layer.builder;
  ops::AttentionOptions options{.is_causal = read_causal(layer)};
  const double dropout = layer.keys.real("dropout", unit_range, 0);
  if (builder.decoding) {
    inputs[1] = append_to_cache(builder, layer.name + ".key_cache", inputs[1]);
    inputs[2] = append_to_cache(builder, layer.name + ".value_cache", inputs[2]);
    inputs.push_back(feed_first_position(builder));
    options.takes_position = true;
  }
  if (builder.is_training() && dropout > 0) {
    options.dropout = static_cast<float>(dropout);
    options.key = builder.random_key(layer.name + builder.use.pass);
    inputs.push_back(builder.slot_info());
  }
  return builder.apply(ops::attention(options), inputs);
}

/// Beside a recurrent layer, carry_state still has something to carry.
void refuse_idle_carry_state(const Layer& layer) {
  if (!layer.builder.is_training() || layer.builder.state_period == 0) return;
  if (layer.network_has("lstm") || layer.network_has("gru")) return;
  layer.keys.fail(
      "attention sees only its own window, and carry_state is for recurrent layers; remove "
      "task.carry_state, and for more context raise sequence_length");
}

ValueId attention(Layer& layer) {
  layer.require_sequence();
  refuse_idle_carry_state(layer);
  Builder& builder = layer.builder;
  const Shape x = layer.input_shape();
  const Heads heads = read_heads(layer);
  const bool has_bias = layer.keys.flag("bias", true);
  const bool has_out_bias = layer.keys.flag("out_bias", has_bias);
  const auto project = [&](const char* part, int64_t count) {
    const ValueId flat = add_linear(layer, part, layer.inputs[0], count * heads.size, has_bias);
    return builder.apply(ops::reshape({x[0], x[1], count, heads.size}), {flat});
  };
  ValueId queries = project(".q_proj", heads.count);
  ValueId keys = project(".k_proj", heads.kv_count);
  const ValueId values = project(".v_proj", heads.kv_count);
  rotate_heads(layer, queries, keys);
  const ValueId mixed = builder.apply(ops::reshape({x[0], x[1], heads.count * heads.size}),
                                      {attend(layer, {queries, keys, values})});
  if (layer.keys.has("out_init_std")) {
    layer.init_std = static_cast<float>(layer.keys.real("out_init_std", deviation_range));
  }
  return add_linear(layer, ".o_proj", mixed, x[2], has_out_bias);
}

}  // namespace

LayerTypes attention_layer_types() {
  const std::vector<std::string> keys{"heads",  "kv_heads", "head_size", "bias",         "out_bias",
                                      "causal", "dropout",  "rotary",    "out_init_std", "lora"};
  return {{"attention", keys, attention}};
}

}  // namespace convoy
