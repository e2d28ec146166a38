// Whether a job may go on from a run's checkpoint.
#pragma once

#include "convoy/runtime/checkpoint.h"
#include "workload.h"

namespace convoy::cli {

/// The schedule keeps the length that it was given at the first start. Call it before the job
/// becomes a Workload.
void keep_schedule(const CheckpointHeader& earlier, const RunFolder& folder, JobSpec& job);

/// Throws InputError with the keys that differ. More steps are allowed. `data` is the training
/// data's fingerprint.
void require_same_job(const CheckpointHeader& earlier, const RunFolder& folder,
                      const Workload& workload, const std::string& data);

/// For what the fingerprint of a large dataset can miss.
void warn_of_touched_data(const Tree& summary, const DatasetInfo& data);

/// A run that was lengthened then differs from a fresh one of that length.
void warn_of_short_schedule(const Workload& workload);

}  // namespace convoy::cli
