// Convolutions of images and volumes with few channels, such as a network's first. oneDNN pads
// those channels to a whole vector. Here the vectors run along the outputs, and one line of a
// window, which is contiguous in x, is a run of the sum.
#pragma once

#include "stage.h"

namespace convoy::cpu {

bool has_few_channels(const ConvShape& shape);

/// The toolkit must have `products`.
void add_few_channel_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages);

}  // namespace convoy::cpu
