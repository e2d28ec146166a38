// Winograd's convolution. A tile of 4x4 outputs takes 36 multiplications for each pair of channels
// under a 3x3 filter, in place of 144. Tiles and filters are transformed to "points", the channels
// are summed by a matrix product at each point, and the sums are transformed back.
//
// A 4x4 filter of stride 2 is four 2x2 filters, one for each phase of the input's lines and
// columns, and takes 100 in place of 256. A volume's depth is summed directly.
//
// The transforms mix all values of a tile, and rely on terms that cancel. So one value of 1e6
// leaves errors of about 0.1 in results that it has no part in, and the input must be free of such
// values.
//
// A piece transforms what it needs, block by block, in its thread's own memory. Transformed tensors
// are up to six times as large, and so would not stay in any cache.
#pragma once

#include "stage.h"

namespace convoy::cpu {

bool suits_winograd(const ConvShape& shape);

/// The toolkit must have `products`.
void add_winograd_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages);

}  // namespace convoy::cpu
