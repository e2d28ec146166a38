// From weights as files hold them to weights as other ops read them. These have no gradients.
#pragma once

#include "convoy/graph/op.h"

namespace convoy::ops {

/// (bytes[row, ...], scales[row]) -> each byte, as a signed number, times its row's scale.
OpPtr dequantise();

/// filter[out, in, kernel...] -> filter[out, kernel..., in].
OpPtr filter_channels_last();

}  // namespace convoy::ops
