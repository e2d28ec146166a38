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

/// For the summary. They tell the next start whether the data's files were touched meanwhile.
Tree data_stamps(const DatasetInfo& data);

/// The training data's fingerprint, for require_same_job(). Large files that were not touched since
/// the last start are not read again. Those that were are read in full, whatever hash they store.
/// Throws InputError where touched files are too large for that.
std::string fingerprint_to_resume(const CheckpointHeader& earlier, const RunFolder& folder,
                                  Dataset& data);

/// A run that was lengthened then differs from a fresh one of that length.
void warn_of_short_schedule(const Workload& workload);

}  // namespace convoy::cli
