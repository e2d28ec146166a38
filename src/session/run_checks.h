// The checks that a job must pass before it starts or resumes a run. They concern its held-out
// data, its starting weights, its checkpoint, and the other points of its sweep.
#pragma once

#include "convoy/session/job_source.h"
#include "convoy/session/workload.h"

namespace convoy {

/// Keeps scores honest. Throws InputError where `eval` or `test` leaves its split open, or has rows
/// of `train`. The one exception is an `eval` that is just the same split as `train`, which can
/// only be meant so.
///
/// Then it writes the default of `select_by` into the job, and returns whether `eval` is named as
/// test data. The default is "none" for that, unless the run is being resumed and its `recorded`
/// job selects. A job that selects is refused if `eval` and `test` overlap in part.
bool check_held_out(JobSpec& job, const Tree& recorded);

/// Throws InputError where `test` is in other files than `train`, yet has just its rows. It reads
/// them only if their numbers are equal.
void refuse_copy_as_test(const DataSpec& sources, const TrainingData& data);

/// Where train.init names the folder of a run or a sweep, puts a checkpoint in its place. A run
/// that has begun keeps the one that its `recorded` job names, since the other run may have gone
/// on. `recorded` is null for a new run. Throws InputError.
void choose_init_checkpoint(JobSpec& job, const Tree& recorded);

/// Throws InputError if the tensors of train.init do not match the network, or if the file records
/// other classes, tokens or scaling than the layers that it fills would get, or that it was trained
/// on the job's held-out data. It does nothing for a job without train.init.
void check_init(const Workload& workload);

/// Whether train.init fills the network's last layer.
bool keeps_trained_head(const Workload& workload);

/// For a job without a checkpoint: throws InputError if a target is missing in all training rows,
/// or if the targets are too far from unit scale and the job does not say whether to standardise
/// them. Of large data it usually reads only a sample.
void check_targets(const Workload& workload);

/// All ranks of a new run call this together. If the job standardises its targets, the first rank
/// reads them all, and each workload gets their means and deviations.
void settle_target_scaling(Workload& workload, Communicator& ranks);

/// The resolved job that a checkpoint holds.
Tree job_of(const CheckpointHeader& checkpoint);

/// The newest checkpoint header that can be read, or nothing if the folder has none. Unlike
/// newest_sound_checkpoint() it usually reads no arrays.
std::optional<CheckpointHeader> newest_header(const RunFolder& folder);

/// If the job's train.init is that of the `recorded` job in a new place, as the checkpoint's frozen
/// weights show, this puts the new place into `recorded` and returns true.
bool follow_moved_init(Tree& recorded, const JobSpec& job, const CheckpointHeader& checkpoint);

/// After require_same_job(): lets the run's checkpoints find a train.init that has moved.
void link_moved_init(const CheckpointHeader& earlier, const RunFolder& folder, const JobSpec& job);

/// Throws InputError with the keys that differ, or if the checkpoint's base is missing. More steps
/// are allowed. `data` is the training data's fingerprint.
void require_same_job(const CheckpointHeader& earlier, const RunFolder& folder,
                      const Workload& workload, const std::string& data);

/// For a job without a checkpoint: throws InputError where its pixels' scale, its targets, its
/// held-out rows or its starting weights would spoil the result. A run that has begun can no longer
/// change those.
void check_new_run(const Workload& workload);

/// For a new run: throws an Error if a PyTorch module gives other results for its stored batch than
/// it did in PyTorch. Call it before the arena is reserved, whose part of `planned_bytes` it uses.
void check_modules(const JobSpec& job, int threads, int64_t planned_bytes);

/// The same before a job is queued, for the modules that take only a few seconds.
void check_modules_if_quick(const JobSpec& job);

/// The training data's fingerprint, for require_same_job(). Large files that were not touched since
/// the last start are not read again. Those that were are read in full, whatever hash they store.
/// Throws InputError where touched files are too large for that.
std::string fingerprint_to_resume(const CheckpointHeader& earlier, const RunFolder& folder,
                                  Dataset& data);

/// Says what the learning rate does after `step` if the run outlasts a cosine. Throws InputError if
/// a schedule would take it to 0 for good.
void check_schedule(const Workload& workload, int64_t step);

/// A sweep's points are ranked together, so they may differ only in the keys that it varies.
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
