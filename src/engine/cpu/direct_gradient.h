// A weight gradient for small 2-D layers on AVX2, where oneDNN's reaches only 60% of the
// processor's multiply-add peak. Elsewhere oneDNN's is used.
#pragma once

#include "onednn.h"

namespace convoy::cpu {

/// It depends on the processor and on the layer, not on how the layer is cut into pieces.
bool suits_direct_gradient(const ConvShape& shape);

/// For such a shape, or a piece of one. Its packed filter is [tap, in, out].
std::unique_ptr<ConvPrimitive> make_direct_gradient(const ConvShape& shape, OneDnn& library);

}  // namespace convoy::cpu
