// A sweep's points are ranked together, so they may differ only in the keys that it varies.
#pragma once

#include "convoy/session/job_source.h"
#include "convoy/session/workload.h"

namespace convoy {

/// Throws InputError if the job file no longer gives the job and the data with which the points in
/// `root` were trained. The point `except`, which may be empty, is left to the checks of a resume.
void require_same_sweep(const JobSource& source, const Path& root, const std::string& except);

/// For a run that is about to train in `folder`, perhaps from a script's copy of the job, which
/// knows no sweep. If the folder is a sweep's point, this throws InputError unless the run has the
/// data and the networks of the other points, and returns the summary's `fingerprints`. Otherwise
/// it returns null. `train` is the training data's fingerprint.
Tree require_like_other_points(const Workload& workload, const std::string& train,
                               const Path& folder);

}  // namespace convoy
