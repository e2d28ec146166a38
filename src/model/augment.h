// Reading [data.augment]. Each reader checks its table against the images, fills in the defaults,
// and gives nothing where the table is absent. images.cpp puts the results in their order.
#pragma once

#include "convoy/job/section.h"
#include "convoy/model/builder.h"
#include "convoy/model/model.h"
#include "convoy/ops/augment.h"

namespace convoy {

// The kinds of values that the tables share.

/// The table under `key`. If the key holds something else, the error shows `example` as its keys.
Section transform_table(Section& augment, const char* key, const char* example);

/// Throws JobError at the table unless the data holds 2-D images.
void refuse_volumes(const Section& table, const DataShape& data);

void require_grey_or_rgb(const Section& table, const Shape& image);

/// Reads [low, high].
ops::Interval read_interval(Section& table, const char* key, Bounds bounds,
                            const std::vector<double>& fallback = {});

/// Reads [low, high], or one number for how far to go to each side of `neutral`.
ops::Interval read_spread(Section& table, const char* key, Bounds bounds, double neutral,
                          std::optional<double> fallback = {});

/// Reads `p`, the share of the samples that get a transform. Without it they all do.
double read_probability(Section& table);

/// Reads `white` for a transform that clamps. Float pixels must give it, since a guess at their
/// range could wipe them out unnoticed.
double read_white(Section& table, DType pixels);

// What moves the images.

/// Whether the targets have positions. A row with a value for each position of a signal has them.
bool targets_are_maps(const DataShape& data);

ops::Axes read_flips(const JobSpec& job, const Section& augment, const DataShape& data);

/// The crop and the flips, with a mean and a deviation still to be set.
ops::ImageTransform read_crop(const Builder& builder, const JobSpec& job, Section& augment,
                              const DataShape& data);

/// Its flip is still to be set.
std::optional<ops::ResizedCrop> read_resized_crop(const Builder& builder, Section& augment,
                                                  const DataShape& data);

/// Reads `rotation` and `scaling`.
std::optional<ops::Warp> read_warp(const Builder& builder, Section& augment, const DataShape& data);

/// Returns a key that moves the images, or null. The job must have no `resized_crop`.
const char* find_moving_key(const Builder& builder, const JobSpec& job, Section& augment,
                            const DataShape& data);

// What changes their values. Each is an op of (images, step info), or null.

OpPtr read_colour_jitter(const Builder& builder, Section& augment, const DataShape& data);
OpPtr read_noise(const Builder& builder, Section& augment, const TaskSpec& task);
OpPtr read_gamma(const Builder& builder, Section& augment);

/// Such an op for each round of RandAugment, which both moves the images and changes their values.
std::vector<OpPtr> read_rand_augment(const Builder& builder, Section& augment, const TaskSpec& task,
                                     const DataShape& data);

}  // namespace convoy
