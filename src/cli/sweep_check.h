// A sweep's points are ranked together, so they may differ only in the keys that it varies.
#pragma once

#include "job_arguments.h"
#include "workload.h"

namespace convoy::cli {

/// Throws InputError if the job file no longer gives the job and the data with which the points in
/// `root` were trained. The point `except`, which may be empty, is left to the checks of a resume.
void require_same_sweep(const JobArguments& source, const Path& root, const std::string& except);

/// For a run that is about to train in `folder`. If that is a sweep's point, it throws InputError
/// unless the run has the data of the other points, and returns the summary's `fingerprints`. For
/// any other run it returns null. `train` is the training data's fingerprint.
Tree require_data_of_sweep(const Workload& workload, const std::string& train, const Path& folder);

}  // namespace convoy::cli
