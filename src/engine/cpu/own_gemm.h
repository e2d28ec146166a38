// Matrix products with convoy's own kernels. A short side, such as a micro-batch, is the one that
// gets packed, so that the weights are read once, and where they lie.
#pragma once

#include "stage.h"

namespace convoy::cpu {

/// oneDNN is left the processors without `products`, and bf16 where there are instructions for it.
bool takes_own_gemm(const GemmCommand& command, const Toolkit& toolkit);

void add_own_gemm_stages(const GemmCommand& command, Toolkit& toolkit, Stages& stages);

}  // namespace convoy::cpu
