#pragma once

#include "convoy/weights/weight_file.h"

namespace convoy {

/// What an export of the weights holds. For a PyTorch module that is its whole state_dict, as
/// load_state_dict() wants it: LoRA's adapters are merged, a tied weight has all its names, and the
/// buffers that never change are there too.
ExportContent content_of_export(const WeightFile& weights);

}  // namespace convoy
