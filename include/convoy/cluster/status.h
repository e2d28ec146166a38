// Where runs stand, and stopping them.
#pragma once

#include "convoy/base/files.h"
#include "convoy/job/job.h"

namespace convoy {

/// Adds the points to the sweep's index in `root`. Throws InputError if that is a run's folder.
void record_sweep(const Path& root, const std::vector<SweepPoint>& points);
bool is_sweep_folder(const Path& folder);

/// All points that were ever submitted there.
std::vector<SweepPoint> read_sweep(const Path& root);

/// The folder of the point that `convoy status` ranks first, which it also logs. It asks no
/// scheduler. Throws InputError if no point has a score.
Path best_point(const Path& root);

/// Of a run or a sweep, as `convoy status --json` prints it; docs/cluster.md lists the keys. It
/// writes nothing. Throws InputError for any other folder.
Tree find_status(const Path& folder);

/// Stops a run, or all of a sweep's, and the jobs that wait for it. Unless `now`, a run that is
/// training saves a checkpoint first. Returns how many runs it stopped.
int64_t cancel_runs(const Path& folder, bool now);

}  // namespace convoy
