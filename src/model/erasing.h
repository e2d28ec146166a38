// The key `erasing` of [data.augment].
#pragma once

#include "convoy/model/builder.h"

namespace convoy {

/// Erases parts of normalised images in training, if the job asks for it. add_images() calls this,
/// unless the task makes images. Such a task erases only its network's input, or else refuses.
ValueId add_erasing(Builder& builder, JobSpec& job, ValueId images);

/// Throws JobError, with the `reason`, if the job has the key.
void refuse_erasing(JobSpec& job, const char* reason);

}  // namespace convoy
