// Whether a job may go on from a run's checkpoint.
#pragma once

#include "convoy/session/workload.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

/// The resolved job that a checkpoint holds.
Tree job_of(const CheckpointHeader& checkpoint);

/// The newest checkpoint header that can be read, or nothing if the folder has none. Unlike
/// newest_sound_checkpoint() it usually reads no arrays.
std::optional<CheckpointHeader> newest_header(const RunFolder& folder);

/// Throws InputError with the keys that differ. More steps are allowed. `data` is the training
/// data's fingerprint.
void require_same_job(const CheckpointHeader& earlier, const RunFolder& folder,
                      const Workload& workload, const std::string& data);

/// For a job without a checkpoint: throws InputError where its pixels' scale, its held-out rows or
/// its starting weights would spoil the result. A run that has begun can no longer change those.
void check_new_run(const Workload& workload);

/// The training data's fingerprint, for require_same_job(). Large files that were not touched since
/// the last start are not read again. Those that were are read in full, whatever hash they store.
/// Throws InputError where touched files are too large for that.
std::string fingerprint_to_resume(const CheckpointHeader& earlier, const RunFolder& folder,
                                  Dataset& data);

/// Says what the learning rate does after `step` if the run outlasts a cosine. Throws InputError if
/// a schedule would take it to 0 for good.
void check_schedule(const Workload& workload, int64_t step);

}  // namespace convoy
