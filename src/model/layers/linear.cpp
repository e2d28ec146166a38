// The product with a weight matrix that dense layers and attention's projections share.
#include "convoy/ops/ops.h"
#include "layer.h"

namespace convoy {

ValueId add_linear(Layer& layer, const std::string& part, ValueId x, int64_t units, bool has_bias) {
  const int64_t width = layer.builder.type(x).columns();
  ValueIds inputs{x, layer.uniform_parameter(part + ".weight", {units, width}, width)};
  if (has_bias) inputs.push_back(layer.uniform_parameter(part + ".bias", {units}, width));
  return layer.builder.apply(ops::dense(), inputs);
}

}  // namespace convoy
