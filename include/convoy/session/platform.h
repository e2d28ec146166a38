// What the bits depend on besides the job and its data: the processor or GPU, and the software.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/device/communicator.h"

namespace convoy {

/// A flat table of texts, from what start_device() returned.
Tree platform_of(const Tree& device_facts);

/// All ranks call this together.
void warn_of_mixed_platforms(const Tree& platform, Communicator& ranks);

/// Warns if the run went up to `step` on another one. Returns the summary's list of such changes.
Tree note_platform_change(const Tree& summary, const Tree& platform, int64_t step);

}  // namespace convoy
