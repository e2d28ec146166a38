// What the bits depend on besides the job and its data: the processor or GPU, and the software.
#pragma once

#include "convoy/device/communicator.h"
#include "convoy/run_dir/records.h"

namespace convoy {

/// Returns a flat table of texts. It is open-ended, since it has any variables that libraries read.
Tree platform_of(const DeviceFacts& device);

/// All ranks call this together.
void warn_of_mixed_platforms(const Tree& platform, Communicator& ranks);

/// Warns if the run reached `step` on another platform. Returns the summary's list of such changes.
std::vector<PlatformChange> note_platform_change(const RunSummary& summary, const Tree& platform,
                                                 int64_t step);

}  // namespace convoy
