// Cutting patches from cases, for training and for the windows of inference.
#pragma once

#include "convoy/data/cases.h"
#include "convoy/data/patch_spec.h"

namespace convoy {

/// Cuts patches from the *grid* of a case, which is the case at the job's spacing. A voxel of the
/// grid and one of the case are related by their centres, as in PyTorch's interpolate() without
/// align_corners. Images and targets are interpolated linearly, and masks take the nearest class.
class PatchCutter {
 public:
  /// Throws InputError if `spec` does not suit the cases, which must outlive the cutter.
  PatchCutter(Cases& cases, const PatchSpec& spec);

  Cases& cases() const { return cases_; }
  const Extents& size() const { return size_; }
  Extents grid_of(int64_t index) const;

  /// The position on the grid in which the centre of a case's own `position` lies.
  Extents on_grid(int64_t index, const Extents& position) const;

  /// Gives `info` a patch's image_shape, pixel_type, extra and row_cost, and adds to its
  /// scratch_bytes what cut() takes. Pixels keep their type, unless an intensity rule makes them
  /// float32. A channel without a rule then has the 0..1 that training would scale its integers to.
  void describe(DatasetInfo& info) const;

  /// Writes the patch at `corner` of the grid into the fields that `out` has, at `row`. Its label
  /// is 0. The patch may reach outside the grid, where pixels are 0, a mask has no class, and
  /// targets are NaN. Any thread may call it, and it takes its buffers from ReadScratch.
  void cut(int64_t index, const Extents& corner, RowBuffer& out, int64_t row) const;

 private:
  class Placement;

  void require_resamplable(const Case& source) const;
  DType pixel_type() const;
  void cut_image(int64_t index, const Placement& place, std::byte* out) const;
  void cut_extra(int64_t index, const Placement& place, std::byte* out) const;

  Cases& cases_;
  PatchSpec spec_;
  Extents size_{};
  std::array<double, 3> spacing_{};  // It is 0 along an axis that is not resampled.
  bool changes_intensities_ = false;
};

/// Random patches for training. Its rows never end, though info() counts only one for each case.
/// Row n is a function of `seed` and n. Each run of as many rows as there are cases visits them
/// all, in a new order if `shuffles`. Throws InputError if `spec` does not suit the cases.
std::unique_ptr<Dataset> training_patches(std::unique_ptr<StoredCases> cases, const PatchSpec& spec,
                                          uint64_t seed, bool shuffles);

}  // namespace convoy
