// From stored pixels to the network's input.
#pragma once

#include "convoy/model/builder.h"
#include "convoy/model/model.h"

namespace convoy {

/// Feeds the images, augments them and normalises them. Checks [data.augment] against their shape,
/// and fills in its defaults.
ValueId add_images(Builder& builder, JobSpec& job, const DataShape& data);

}  // namespace convoy
