// What `convoy new` and `convoy inspect` learn of a dataset's cases.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/cases.h"

namespace convoy {

/// Of the stored numbers in one channel.
struct ChannelSurvey {
  double lowest = 0;
  double highest = 0;
  /// The 0.5th and 99.5th percentile where the masks have a class above 0, or without masks
  /// anywhere. The mean and the deviation are those of the same values, clipped to that range.
  double foreground_low = 0;
  double foreground_high = 0;
  ChannelStatistics foreground;
};

struct CaseSurvey {
  std::vector<ChannelSurvey> channels;
  std::vector<double> class_positions;  ///< How many positions each class has in all masks.
};

/// It goes by samples of the values, which `convert` stores. Other files are read in full.
CaseSurvey survey_cases(StoredCases& cases);

/// The lists `mean` and `std` of the stored values, with an item for each channel. Each case counts
/// alike. Integer pixels are scaled to 0..1, as training scales them.
Tree pooled_statistics(Cases& cases);

}  // namespace convoy
