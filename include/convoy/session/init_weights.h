// train.init: which file it means, and whether the job's data suits those weights.
#pragma once

#include "convoy/session/workload.h"

namespace convoy {

/// Where train.init names the folder of a run or a sweep, puts a checkpoint in its place. A run
/// that has begun keeps the one that its `recorded` job names, since the other run may have gone
/// on. `recorded` is null for a new run. Throws InputError.
void choose_init_checkpoint(JobSpec& job, const Tree& recorded);

/// Throws InputError if the tensors of train.init do not match the network, or if the file records
/// other classes, tokens or scaling than the layers that it fills would get, or that it was trained
/// on the job's held-out data. It does nothing for a job without train.init.
void check_init(const Workload& workload);

}  // namespace convoy
