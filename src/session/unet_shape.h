// The geometry of a U-Net for some cases, by the rules of nnU-Net (Isensee et al., 2021).
#pragma once

#include "convoy/data/cases.h"
#include "convoy/model/templates.h"

namespace convoy {

/// A voxel's size along each axis.
using Spacing = std::vector<double>;

/// An axis is *coarse* if its voxels are over so many times as long as those of the other axes.
constexpr double most_anisotropy = 3;

/// The cases' median spacing along their last `axes` axes. A coarse axis with few slices takes its
/// 10th percentile instead, so that the thinner slices are not lost. It is empty unless all cases
/// have a spacing.
Spacing common_spacing(std::span<const Case> cases, size_t axes);

/// The median size of the cases along each of their last `axes` axes, once they are resampled to
/// `spacing`. If that is empty, they stay as they are.
Shape median_size(std::span<const Case> cases, size_t axes, const Spacing& spacing);

/// The axis that is coarse, if there is one.
std::optional<size_t> coarse_axis(const Spacing& spacing);

struct UnetShape {
  Shape patch;
  UnetLevels levels;  ///< Their channels are left to the caller.
};

/// The patch covers a case of `size`, or else is cut along its longest sides to `most_voxels`, give
/// or take the rounding that its pools need. An empty `spacing` means that voxels are cubes.
UnetShape shape_unet(const Shape& size, const Spacing& spacing, int64_t most_voxels);

}  // namespace convoy
