// A plain struct, by which a job tells the datasets how to cut patches from cases.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace convoy {

/// What is done to the values of one channel. At most one of the two applies.
struct IntensityRule {
  struct Window {
    double low = 0;  ///< These two values become 0 and 1, and the rest is clipped.
    double high = 0;
  };

  bool z_score = false;  ///< Each case gets the mean 0 and the standard deviation 1.
  std::optional<Window> window;
};

/// The lists of `size` and `spacing` have one value for all axes, or one for each.
struct PatchSpec {
  std::vector<int64_t> size;    ///< In voxels, after resampling.
  double foreground = 0;        ///< The share of training patches that are drawn on a class.
  double overlap = 0.5;         ///< The least share of a side that neighbouring windows share.
  std::vector<double> spacing;  ///< Cases are resampled to this voxel size, unless it is empty.
  std::vector<IntensityRule> intensities;  ///< None, one for all channels, or one for each.
};

}  // namespace convoy
