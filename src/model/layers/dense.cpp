#include <algorithm>

#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "layer.h"
#include "lora.h"

namespace convoy {
namespace {

/// Keeps each tile's weights aligned, and the program short.
constexpr int64_t tile_multiple = 64;
constexpr int64_t most_tiles = 1024;

/// Tiles change the order of sums, so this goes by the shape alone and never by a memory limit.
int64_t default_tile(int64_t units, int64_t width, int64_t rows) {
  constexpr int64_t most_whole_weights = int64_t{1} << 25;
  constexpr int64_t most_whole_logits = int64_t{1} << 26;
  constexpr int64_t elements_per_tile = int64_t{1} << 23;
  constexpr int64_t least_tile = 1024;
  constexpr int64_t most_default_tiles = 256;
  const bool is_large = checked_mul(units, width) > most_whole_weights ||
                        checked_mul(units, rows) > most_whole_logits;
  if (!is_large || units < 4 * least_tile) return units;
  return round_up(std::max({elements_per_tile / std::max(width, rows), least_tile,
                            ceil_div(units, most_default_tiles)}),
                  tile_multiple);
}

/// How many units are computed at a time.
int64_t choose_tile(Layer& layer, int64_t units) {
  const TensorType x = layer.builder.type(layer.inputs[0]);
  const bool may_tile = layer.is_last && layer.setting.ends_in_softmax;
  Tree& table = layer.keys.table();
  if (table.get("tile").origin == LayerSpec::chosen_by_model) table.erase("tile");
  if (read_lora(layer.keys)) {
    if (!table.has("tile")) return units;
    layer.keys.fail_at("tile",
                       "a layer with 'lora' has no tiles; remove 'tile', or set lora = false");
  }
  if (!table.has("tile")) {
    const int64_t chosen = may_tile ? default_tile(units, x.columns(), x.rows()) : units;
    if (chosen < units) table.set("tile", chosen).origin = LayerSpec::chosen_by_model;
    return chosen;
  }
  const int64_t tile = layer.keys.integer("tile", positive_count);
  if (!may_tile) {
    layer.keys.fail_at("tile",
                       "only the last layer of a classifier or a language model, whose scores go "
                       "into a softmax, has tiles; remove 'tile'");
  }
  const int64_t least = round_up(ceil_div(units, most_tiles), tile_multiple);
  if (tile < units && (tile % tile_multiple != 0 || tile < least)) {
    layer.keys.fail_at("tile", "tile = {} must be a multiple of {}, and at least {}; try {}", tile,
                       tile_multiple, least, std::max(least, round_up(tile, tile_multiple)));
  }
  return tile;
}

ValueId tiled_dense(Layer& layer, int64_t units, int64_t tile) {
  Builder& builder = layer.builder;
  const int64_t width = layer.input_shape().back();
  const auto parameter = [&](const char* suffix, const Shape& shape) {
    return builder.tiled_parameter(layer.name + suffix, shape, layer.uniform_for(suffix, width),
                                   tile);
  };
  const ValueIds weights = parameter(".weight", {units, width});
  const ValueIds biases = layer.keys.flag("bias", true) ? parameter(".bias", {units}) : ValueIds();
  ValueIds logits;
  for (size_t i = 0; i < weights.size(); ++i) {
    ValueIds inputs{layer.inputs[0], weights[i]};
    if (!biases.empty()) inputs.push_back(biases[i]);
    logits.push_back(builder.apply(ops::dense(), inputs));
  }
  return builder.apply(ops::join_tiles(), logits);
}

ValueId dense(Layer& layer) {
  const Shape x = layer.input_shape();
  if (x.size() > 3) {
    layer.keys.fail(
        "needs a flat vector, but its input is {}; put a flatten or global_avg_pool layer before "
        "it",
        layer.format_input());
  }
  const bool scores_tokens = layer.is_last && layer.setting.vocabulary > 0;
  const int64_t units =
      layer.keys.integer("units", positive_count,
                         scores_tokens ? std::optional(layer.setting.vocabulary) : std::nullopt);
  if (const int64_t tile = choose_tile(layer, units); tile < units)
    return tiled_dense(layer, units, tile);
  return add_linear(layer, "", layer.inputs[0], units, layer.keys.flag("bias", true));
}

}  // namespace

LayerTypes dense_layer_types() {
  return {{"dense", {"units", "bias", "lora", "tile"}, dense}};
}

}  // namespace convoy
