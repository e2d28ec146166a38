// The statistics of a dataset's targets.
#pragma once

#include <limits>

#include "convoy/base/moments.h"
#include "convoy/data/dataset.h"

namespace convoy {

/// Of one target's known values, or those in one channel of a field.
struct TargetStatistics : RunningMoments {
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -std::numeric_limits<double>::infinity();

  /// It passes over NaN, which is a missing target.
  void add_if_known(double value);
};

enum class SurveyExtent {
  sample,  ///< All rows if their targets take up to 32 MiB, and else so much from all parts.
  whole
};

/// Reads no images. A row's targets are taken as [position, target], with `targets` in all. Where
/// the rows are patches, it surveys their whole cases, as they are stored.
std::vector<TargetStatistics> survey_targets(Dataset& dataset, int64_t targets,
                                             SurveyExtent extent);

/// The means and then the deviations, as graph/target_scaling.h describes them.
std::vector<float> target_scaling_of(const std::vector<TargetStatistics>& targets);

}  // namespace convoy
