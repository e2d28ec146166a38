// The product with a weight matrix that dense layers and attention's projections share.
#include "convoy/ops/ops.h"
#include "layer.h"
#include "lora.h"

namespace convoy {

ValueId add_linear(Layer& layer, const std::string& part, ValueId x, int64_t units, bool has_bias) {
  const std::optional<LoraSpec> lora = read_lora(layer.keys);
  if (lora) layer.builder.use.layer.is_frozen = true;
  const int64_t width = layer.builder.type(x).columns();
  ValueIds inputs{x, layer.parameter(part + ".weight", {units, width}, width)};
  if (has_bias) inputs.push_back(layer.parameter(part + ".bias", {units}, width));
  const ValueId y = layer.builder.apply(ops::dense(), inputs);
  if (!lora) return y;
  const ValueId dropped = layer.with_dropout(x, lora->dropout, part + "/lora");
  const ValueId update = add_lora_update(layer.builder, {layer.name + part, units}, dropped, *lora);
  return layer.builder.apply(ops::add(), {y, update});
}

}  // namespace convoy
