// Describing a dataset, a checkpoint or a PyTorch module.
#pragma once

#include <variant>
#include "convoy/data/describe.h"
#include "convoy/session/module_check.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

struct InspectOptions {
  DatasetLocation location;  ///< Of a checkpoint or a module, only the file counts.
  Path grid;  ///< If given, a PNG with some of the dataset's images is written there.
};

using InspectResult = std::variant<DatasetDescription, CheckpointDescription, ModuleDescription>;

InspectResult inspect(const InspectOptions& options);

}  // namespace convoy
