// Start-up checks that all ranks run the same thing. Otherwise they would hang, or train on
// nonsense. All ranks call these together, and one that differs from rank 0 throws InputError.
#pragma once

#include "convoy/session/workload.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

/// This must come before any other message, whose layout may differ between builds.
void require_one_program(Communicator& ranks);

/// The ranks may differ in their threads, their memory and where the data lies.
void require_one_job(const JobSpec& job, Communicator& ranks);
void require_one_dataset(const TrainingData& data, Communicator& ranks);

void require_one_checkpoint(const CheckpointHeader& own, const Path& path, Communicator& ranks);

}  // namespace convoy
