// Which jobs cover whole images with windows when they evaluate and predict.
#pragma once

#include "convoy/model/model.h"

namespace convoy {

/// The extents of a window, which are those of the images that the network is trained on. `data` is
/// the training data's. Every segmentation has windows, and a regression of fields has them if it
/// trains on patches or crops. For other jobs the result is empty. Throws InputError.
Shape window_extents(const JobSpec& job, const DataShape& data);

/// What the job's inference programs are fed: `data`, at the extents of a window if there are any.
DataShape shape_in_inference(const JobSpec& job, DataShape data);

}  // namespace convoy
