#include "conv_products.h"

#include <algorithm>

#include "dense.h"

namespace convoy::ops {

bool is_dense_layer(const ConvShape& shape) {
  return shape.groups == 1 && std::ranges::all_of(shape.axes, [](const WindowAxis& axis) {
           return axis.kernel == axis.input && axis.padding == 0;
         });
}

void emit_as_product(Lowering& at, ConvPass pass, const ConvShape& shape, void* x, void* w,
                     void* y) {
  const int64_t samples = shape.batch;
  const int64_t inputs = shape.taps() * shape.in_channels;
  const int64_t units = shape.out_channels;
  GemmCommand product{samples, units, inputs, false, true, x, w, y};
  if (pass == ConvPass::data_gradient) product = {samples, inputs, units, false, false, y, w, x};
  if (pass == ConvPass::weight_gradient) product = {units, inputs, samples, true, false, y, x, w};
  product.factor_type = at.input_type(0).dtype;
  product.result_type = pass == ConvPass::weight_gradient ? DType::f32 : product.factor_type;
  at.emit(granted_gemm(at, product));
}

}  // namespace convoy::ops
