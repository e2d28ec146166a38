// Convolutions whose one window is the whole sample, as the matrix products that they are.
#pragma once

#include "convoy/graph/lowering.h"

namespace convoy::ops {

/// Whether it is ungrouped and its one window is exactly a sample, as at either end of a DCGAN.
bool is_dense_layer(const ConvShape& shape);

/// A pass of such a layer, in the type of the node's first input. A weight gradient is fp32.
void emit_as_product(Lowering& at, ConvPass pass, const ConvShape& shape, void* x, void* w,
                     void* y);

}  // namespace convoy::ops
