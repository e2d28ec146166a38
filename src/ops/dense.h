// What other layers share with dense ones.
#pragma once

#include "convoy/graph/lowering.h"

namespace convoy::ops {

inline OpTraits product_traits() {
  return {.half_inputs = {0, 1}, .half_outputs = {0}, .is_product = true};
}

/// Like product_traits(), but the result stays fp32.
inline OpTraits weight_gradient_traits() {
  return {.half_inputs = {0, 1}, .is_product = true};
}

/// The product with its workspace, which it keeps however often it is emitted.
GemmCommand granted_gemm(Lowering& at, GemmCommand command);

/// Adds the third input to each row of the output, if there is one.
void emit_bias(Lowering& at);

/// (dy, x) -> dweight.
OpPtr dense_weight_gradient(const TensorType& weight);

}  // namespace convoy::ops
