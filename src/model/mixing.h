// The keys `mixup` and `cutmix` of [data.augment]. add_images() mixes the images, and the task then
// mixes its labels or targets by the same shares.
#pragma once

#include "convoy/model/builder.h"
#include "convoy/model/model.h"

namespace convoy {

/// Mixes the images in training, if the job asks for it. Throws JobError if the task's labels
/// cannot be mixed.
ValueId add_mixing(Builder& builder, JobSpec& job, const DataShape& data, ValueId images);

/// The outputs of the builder's ops::mix_images(), or none if its images are not mixed.
ValueIds find_image_mix(Builder& builder);

/// Mixes targets[sample, ...] as the builder's images were, if they were.
ValueId mix_like_images(Builder& builder, ValueId targets);

}  // namespace convoy
