// The fp32 convolution's kernels, for nvcc. Keep it thin: clang-tidy cannot read it.
#include "conv_kernel.h"

namespace convoy::cuda {
namespace {

template <ConvPass Pass, int Columns, class V>
Variant product_variant() {
  using Block = ProductBlock<Pass, Columns, V>;
  return {reinterpret_cast<const void*>(product_on_device<Block>), kernels::width<V>,
          CONVOY_HOST_BODY(product_on_host<Block>)};
}

template <ConvPass Pass, int... Columns>
const CompiledKernel& product_of(const char* name, int columns) {
  static const CompiledKernel tiles[] = {
      {name, Form::product, sizeof(Unfolding), sizeof(ProductOperands),
       product_variant<Pass, Columns, float>(), product_variant<Pass, Columns, Four>()}...};
  return tiles[std::countr_zero(static_cast<unsigned>(columns / ProductTile::least_columns))];
}

}  // namespace

const CompiledKernel& compiled_product(ConvPass pass, int columns) {
  if (pass == ConvPass::forward) return product_of<ConvPass::forward, 16, 32, 64>("conv", columns);
  if (pass == ConvPass::data_gradient) {
    return product_of<ConvPass::data_gradient, 16, 32, 64>("conv_data_gradient", columns);
  }
  return product_of<ConvPass::weight_gradient, 16, 32, 64>("conv_weight_gradient", columns);
}

}  // namespace convoy::cuda
