// What other layers share with dense ones.
#pragma once

#include "convoy/graph/lowering.h"

namespace convoy::ops {

/// The product with its workspace, which it keeps however often it is emitted.
GemmCommand granted_gemm(Lowering& at, GemmCommand command);

/// Adds the third input to each row of the output, if there is one.
void emit_bias(Lowering& at);

/// (dy, x) -> dweight.
OpPtr dense_weight_gradient();

}  // namespace convoy::ops
