// From weights as files hold them to weights as other ops read them. There is no gradient.
#pragma once

#include "convoy/graph/op.h"

namespace convoy::ops {

/// (bytes[row, ...], scales[row]) -> each byte, as a signed number, times its row's scale.
OpPtr dequantise();

}  // namespace convoy::ops
