// Moving a job's data to its nodes' own disks.
#pragma once

#include "convoy/data/staging.h"
#include "convoy/session/workload.h"

namespace convoy {

/// All ranks call this together. If the job has data.stage, one rank of each node copies the files,
/// and `workload` then reads the copies. That rank gets their owner, and all others null.
/// The first rank's `run` must be unique among live jobs; it replaces what a killed job left under
/// the same name.
std::unique_ptr<StagedFiles> stage_data(Workload& workload, Communicator& ranks,
                                        const std::string& run);

}  // namespace convoy
