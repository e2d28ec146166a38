// What tables of features and signals need on their way to a network, where images do not.
#pragma once

#include "convoy/model/builder.h"
#include "convoy/model/model.h"

namespace convoy {

/// Throws InputError where the data holds features or signals, and the job's task or one of its
/// augmentations needs images.
void refuse_what_needs_images(JobSpec& job, const DataShape& data);

/// Feeds the features and normalises them. `mean` and `deviation` have a value for each.
ValueId add_features(Builder& builder, const DataShape& data, const std::vector<double>& mean,
                     const std::vector<double>& deviation);

}  // namespace convoy
