// Covering whole cases with overlapping windows, which are the rows of a dataset.
#pragma once

#include "convoy/data/cases.h"
#include "convoy/data/patch_spec.h"

namespace convoy {

/// The windows along one axis of a case's grid. They are evenly spaced, and the first and the last
/// touch the grid's ends. A grid that is shorter than a window lies in the middle of a single one.
struct AxisTiling {
  /// Takes the fewest windows with which neighbours share at least `overlap` of their length.
  static AxisTiling covering(int64_t grid, int64_t size, double overlap);

  /// Where a window begins. It is negative for a window that is longer than the grid.
  int64_t start(int64_t index) const;

  int64_t grid = 1;
  int64_t size = 1;
  int64_t count = 1;
};

/// Depth, height and width. A case's windows are in row-major order.
using WindowTiling = std::array<AxisTiling, 3>;

/// The input that a case was made from, and that gets the answer.
struct CaseOrigin {
  Extents extents{};
  Box part;  ///< The part of the case to which the input was scaled. The rest is padding.
};

/// Says which rows of a dataset are the windows of which case, and where they lie in it.
class WindowLayout {
 public:
  /// `grids` has the extents of each case at the job's spacing. `origins` has one for each case, or
  /// none where the cases are the inputs. `source` may be null.
  WindowLayout(Cases& cases, std::vector<Extents> grids, const Extents& window, double overlap,
               std::vector<CaseOrigin> origins, Dataset* source);

  Cases& cases() const { return cases_; }
  /// The same data as training would open it, by which it is compared and fingerprinted. It is null
  /// for the inputs of a prediction.
  Dataset* source() const { return source_; }

  const Extents& window() const { return window_; }
  int64_t rows() const { return first_rows_.back(); }
  Range rows_of(int64_t index) const { return {first_rows_[index], first_rows_[index + 1]}; }
  int64_t case_at(int64_t row) const;

  WindowTiling tiling_of(int64_t index) const;
  /// The first voxel of a row's window, in the grid of its case.
  Extents corner_at(int64_t row) const;
  CaseOrigin origin_of(int64_t index) const;
  /// Whether the case's only window is the input itself, neither scaled nor padded.
  bool is_whole_window(int64_t index) const;

  /// The memory that the layout holds.
  int64_t bytes() const;

 private:
  Cases& cases_;
  Dataset* source_;
  std::vector<Extents> grids_;
  Extents window_;
  double overlap_;
  std::vector<CaseOrigin> origins_;
  std::vector<int64_t> first_rows_;  // one for each case, and then the number of rows
};

// These give datasets of windows with the size, spacing and intensities of `spec`. They throw
// InputError.

/// Covers the cases of `source`. Where its rows are not cut from cases, `cases` has the same data.
std::unique_ptr<Dataset> cover_with_windows(std::unique_ptr<Dataset> source,
                                            std::unique_ptr<StoredCases> cases,
                                            const PatchSpec& spec);

/// Covers cases that no dataset holds. Of `info`, only the name and the files count.
std::unique_ptr<Dataset> cover_inputs_with_windows(std::unique_ptr<Cases> cases, DatasetInfo info,
                                                   std::vector<CaseOrigin> origins,
                                                   const PatchSpec& spec);

/// The same rows, each as a case and its only window. There is a name for each row, or none.
std::unique_ptr<Dataset> rows_as_windows(std::unique_ptr<Dataset> rows,
                                         std::vector<std::string> names);

/// The source of a dataset of windows that has one, and otherwise the dataset itself.
template <class AnyDataset>
AnyDataset& without_windows(AnyDataset& dataset) {
  const WindowLayout* layout = dataset.windows();
  return layout != nullptr && layout->source() != nullptr ? *layout->source() : dataset;
}

/// Copies a box from an array of [extents..., position_bytes] to one of its own.
void copy_from_whole(const std::byte* whole, const Extents& extents, int64_t position_bytes,
                     const Box& box, std::byte* out);

}  // namespace convoy
