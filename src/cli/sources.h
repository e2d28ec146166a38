// Opening a job's datasets as its task reads them.
#pragma once

#include "convoy/data/dataset.h"
#include "convoy/model/model.h"

namespace convoy::cli {

/// With a folder of `copies`, files are read from there. Throws InputError.
std::unique_ptr<Dataset> open_training_data(const JobSpec& job, const Path& copies = {});

/// Data to evaluate on, which must be like `train`.
std::unique_ptr<Dataset> open_held_out(const JobSpec& job, const SourceSpec& source,
                                       const DatasetInfo& train, const Path& copies = {});

/// Of the training data, which `train` gives, also later to the result's count_classes.
DataShape shape_of(const JobSpec& job, const std::function<Dataset&()>& train);

}  // namespace convoy::cli
