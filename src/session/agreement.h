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

/// What the bits depend on besides the job and its data: the processor or GPU, and the software.
/// The table of texts is open-ended, since it has any variables that libraries read.
Tree platform_of(const DeviceFacts& device);

/// A rank on another platform than rank 0 only causes a warning.
void warn_of_mixed_platforms(const Tree& platform, Communicator& ranks);

/// Warns if the run reached `step` on another platform. Returns the summary's list of such changes.
std::vector<PlatformChange> note_platform_change(const RunSummary& summary, const Tree& platform,
                                                 int64_t step);

}  // namespace convoy
