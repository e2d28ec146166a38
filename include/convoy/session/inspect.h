// Describing a dataset or a checkpoint.
#pragma once

#include <variant>
#include "convoy/data/describe.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

struct InspectOptions {
  DatasetLocation location;  ///< Of a checkpoint, only the file counts.
  Path grid;  ///< If given, a PNG with some of the dataset's images is written there.
};

using InspectResult = std::variant<DatasetDescription, CheckpointDescription>;

InspectResult inspect(const InspectOptions& options);

}  // namespace convoy
