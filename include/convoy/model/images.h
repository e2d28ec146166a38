// From stored pixels to the network's input.
#pragma once

#include "convoy/model/builder.h"
#include "convoy/model/model.h"

namespace convoy {

/// Feeds the images, augments them and normalises them. Checks [data.augment] against their shape,
/// and fills in its defaults.
ValueId add_images(Builder& builder, JobSpec& job, const DataShape& data);

/// Feeds the dataset's targets, mask or captions, whichever `name` says.
ValueId add_extra(Builder& builder, const DataShape& data, const char* name);

/// Feeds the masks as labels[sample, positions...], cropped, flipped, turned and scaled like the
/// images. Positions that come from outside a stored mask have no class.
ValueId add_masks(Builder& builder, JobSpec& job, const DataShape& data);

/// Feeds the targets. A field, which has the images' positions with or without a channel axis, is
/// moved like a mask but interpolated like the images, and is NaN where it comes from outside. A
/// vector stays as it is. Throws JobError if the images would move away from any other map.
ValueId add_field_targets(Builder& builder, JobSpec& job, const DataShape& data);

/// (x - mean) / deviation, with one of each for each channel. It has no gradient.
ValueId add_normalising(Builder& builder, ValueId x, const std::vector<double>& mean,
                        const std::vector<double>& deviation);

}  // namespace convoy
