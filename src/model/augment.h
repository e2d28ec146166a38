// The tables inside [data.augment]. Each reader checks its table against the images, fills in the
// defaults, and gives nothing where the table is absent. Random keys are left to the caller.
#pragma once

#include "convoy/job/section.h"
#include "convoy/model/model.h"
#include "convoy/ops/augment.h"

namespace convoy {

std::optional<ops::ResizedCrop> read_resized_crop(Section& augment, const DataShape& data);
std::optional<ops::Rotation> read_rotation(Section& augment, const DataShape& data);
std::optional<ops::ColourJitter> read_colour_jitter(Section& augment, const DataShape& data);

}  // namespace convoy
