// What keeps a job's scores honest: held-out rows are not trained on, and test rows choose nothing.
#pragma once

#include "convoy/job/job.h"
#include "convoy/train/trainer.h"

namespace convoy {

/// Throws InputError where `eval` or `test` leaves its split open, or has rows of `train`. The one
/// exception is an `eval` that is just the same split as `train`, which can only be meant so.
///
/// Then it writes the default of `select_by` into the job, and returns whether `eval` is named as
/// test data. The default is "none" for that, unless the run is being resumed and its `recorded`
/// job selects. A job that selects is refused if `eval` and `test` overlap in part.
bool check_held_out(JobSpec& job, const Tree& recorded);

/// Throws InputError where `test` is in other files than `train`, yet has just its rows. It reads
/// them only if their numbers are equal.
void refuse_copy_as_test(const DataSpec& sources, const TrainingData& data);

}  // namespace convoy
