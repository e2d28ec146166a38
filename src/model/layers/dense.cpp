#include <algorithm>

#include "convoy/job/tables.h"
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

/// The logits from the weight in tiles of `tile` rows, of which there may be just one.
ValueId apply_tiles(Layer& layer, const ValueIds& weights, int64_t units, int64_t tile) {
  Builder& builder = layer.builder;
  ValueIds biases;
  if (layer.keys.flag("bias", true)) {
    biases =
        builder.tiled_parameter(layer.name + ".bias", {units},
                                layer.initialiser_for(".bias", layer.input_shape().back()), tile);
  }
  ValueIds logits;
  for (size_t i = 0; i < weights.size(); ++i) {
    ValueIds inputs{layer.inputs[0], weights[i]};
    if (!biases.empty()) inputs.push_back(biases[i]);
    logits.push_back(builder.apply(ops::dense(), inputs));
  }
  return logits.size() == 1 ? logits[0] : builder.apply(ops::join_tiles(), logits);
}

ValueId tiled_dense(Layer& layer, int64_t units, int64_t tile) {
  const int64_t width = layer.input_shape().back();
  const ValueIds weights = layer.builder.tiled_parameter(
      layer.name + ".weight", {units, width}, layer.initialiser_for(".weight", width), tile);
  return apply_tiles(layer, weights, units, tile);
}

const LayerSpec& find_tied_embedding(Layer& layer) {
  const std::string name = layer.keys.text("tie");
  std::vector<std::string> embeddings;
  for (const LayerSpec& other : layer.network) {
    if (other.type != "embedding") continue;
    if (other.name == name) return other;
    embeddings.push_back(other.name);
  }
  layer.keys.fail_at("tie", "no embedding layer is named '{}'; {}", name,
                     embeddings.empty() ? "remove 'tie'" : suggest(name, embeddings));
}

/// The one weight is treated as its embedding says, so the head must not ask for anything else.
void require_same_treatment(const Layer& layer, const LayerSpec& embedding) {
  Tree defaults = inherited_defaults();
  defaults.set("placement", "auto");
  for (const std::string& key : defaults.keys()) {
    if (!layer.keys.has(key)) continue;
    const Tree& own = layer.keys.raw(key);
    const Tree& theirs = embedding.table.has(key) ? embedding.table.at(key) : defaults.at(key);
    const bool agrees =
        key == "lr_scale" ? own.real() == theirs.real() : to_json(own) == to_json(theirs);
    if (agrees || to_json(own) == to_json("auto")) continue;
    layer.keys.fail_at(key,
                       "{} = {}, but its weight belongs to the layer '{}', which has {} = {}; set "
                       "the key on that layer",
                       key, inline_toml(own), embedding.name, key, inline_toml(theirs));
  }
}

/// A head whose weight is an embedding's table.
ValueId tied_dense(Layer& layer) {
  if (!layer.is_last) {
    layer.keys.fail_at("tie", "only a network's last layer can be tied; remove 'tie'");
  }
  if (read_lora(layer.keys)) {
    layer.keys.fail_at(
        "tie", "an adapter could not be merged into a tied weight; give this layer lora = false");
  }
  const LayerSpec& embedding = find_tied_embedding(layer);
  require_same_treatment(layer, embedding);
  const int64_t width = embedding.table.at("units").integer();
  if (layer.input_shape().back() != width) {
    layer.keys.fail_at("tie", "its input has {} features, but '{}' has units = {}; make them equal",
                       layer.input_shape().back(), embedding.name, width);
  }
  const int64_t units = embedding.table.at("num_embeddings").integer();
  if (const int64_t asked = layer.keys.integer("units", positive_count, units); asked != units) {
    layer.keys.fail_at("units", "units = {}, but '{}' has {} tokens; remove 'units'", asked,
                       embedding.name, units);
  }
  const int64_t tile = choose_tile(layer, units);
  const std::string table = layer.builder.use.prefix + embedding.name + ".weight";
  return apply_tiles(layer, layer.builder.read_tiles(table, tile), units, tile);
}

ValueId dense(Layer& layer) {
  const Shape x = layer.input_shape();
  if (x.size() > 3) {
    layer.keys.fail(
        "needs a flat vector, but its input is {}; put a flatten or global_avg_pool layer before "
        "it",
        layer.format_input());
  }
  if (layer.keys.has("tie")) return tied_dense(layer);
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
  return {{"dense", {"units", "bias", "lora", "tile", "tie"}, dense}};
}

}  // namespace convoy
