// Embeddings and recurrent layers.
#include "convoy/base/input_limits.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"
#include "layer.h"

namespace convoy {
namespace {

ValueId embedding(Layer& layer) {
  if (layer.builder.type(layer.inputs[0]).dtype != DType::i32) {
    layer.keys.fail("reads tokens, so it belongs at the start of a language model; use dense here");
  }
  const int64_t known = layer.setting.vocabulary;
  const int64_t tokens = layer.keys.integer("num_embeddings", positive_count,
                                            known > 0 ? std::optional(known) : std::nullopt);
  if (tokens < known) {
    layer.keys.fail_at("num_embeddings",
                       "num_embeddings = {}, but the vocabulary has {} tokens; remove the key",
                       tokens, known);
  }
  const Shape table{tokens, layer.keys.integer("units", positive_count)};
  layer.inputs.push_back(layer.normal_weight(table, 1));
  return layer.apply(ops::embedding());
}

ValueId recurrent_level(Layer& layer, ops::Cell cell, int64_t level, ValueId x) {
  Builder& builder = layer.builder;
  const int64_t units = layer.keys.integer("units", positive_count);
  const ops::CellSizes sizes = ops::sizes_of(cell);
  const int64_t width = sizes.gates * units;
  const auto parameter = [&](const char* name, const Shape& shape) {
    return layer.parameter(fmt::format(".{}_l{}", name, level), shape, units);
  };
  ValueIds from_input{x, parameter("weight_ih", {width, builder.type(x).columns()})};
  ValueIds inputs{no_value, no_value, parameter("weight_hh", {width, units})};
  if (layer.keys.flag("bias", true)) {
    from_input.push_back(parameter("bias_ih", {width}));
    inputs.push_back(parameter("bias_hh", {width}));
  }
  inputs[0] = builder.apply(ops::dense(), from_input);

  ValueIds outputs;
  builder.with_state(fmt::format("{}.state_l{}", layer.name, level), sizes.state_parts * units,
                     [&](ValueId state) {
                       inputs[1] = state;
                       outputs = builder.program().apply_all(ops::recurrent(cell), inputs);
                       return outputs[1];
                     });
  return outputs[0];
}

template <ops::Cell cell>
ValueId recurrent(Layer& layer) {
  layer.require_sequence();
  const int64_t levels = layer.keys.integer("num_layers", {1, 1000}, 1);
  const double dropout = layer.keys.real("dropout", unit_range, 0);
  if (levels == 1 && dropout > 0) {
    layer.keys.fail_at("dropout",
                       "'dropout' acts between stacked layers, but num_layers is 1; raise "
                       "num_layers, or put a dropout layer after this one");
  }
  layer.builder.unrolled_steps += levels * layer.input_shape()[1];
  if (layer.builder.unrolled_steps > input_limit::recurrent_steps) {
    layer.keys.fail(
        "the recurrent layers are over the limit of {} time steps in all; use fewer, or a lower "
        "sequence_length",
        input_limit::recurrent_steps);
  }
  ValueId x = layer.inputs[0];
  for (int64_t level = 0; level < levels; ++level) {
    if (level > 0) x = layer.with_dropout(x, dropout, fmt::format("/{}", level));
    x = recurrent_level(layer, cell, level, x);
  }
  return x;
}

}  // namespace

LayerTypes sequence_layer_types() {
  const std::vector<std::string> keys{"units", "num_layers", "dropout", "bias"};
  return {{"embedding", {"units", "num_embeddings"}, embedding},
          {"lstm", keys, recurrent<ops::Cell::lstm>},
          {"gru", keys, recurrent<ops::Cell::gru>}};
}

}  // namespace convoy
