// The group `summary` of a split, which holds its cases' summaries.
#pragma once

#include "convoy/io/hdf5/h5.h"
#include "summary.h"

namespace convoy {

/// Writes a whole array of float64, or of int64, which are no types of convoy's own.
void write_wide_array(h5::Group& group, const std::string& name, const Shape& shape,
                      std::span<const double> values);
void write_wide_array(h5::Group& group, const std::string& name, std::span<const int64_t> values);

/// All values of a small array of numbers.
std::vector<double> read_all_numbers(const h5::Array& array);

class SummaryWriter {
 public:
  /// The `cases` are those in the `split` of one file, and must outlive it.
  SummaryWriter(h5::Group& split, std::span<const Case> cases, int64_t channels);

  void write(int64_t index, const CaseSummary& summary);

  /// It follows the last write().
  SummaryTotals finish();

  /// An upper bound on what one case adds to the group.
  static int64_t bytes_for(const Case& source, int64_t channels);

 private:
  std::span<const Case> cases_;
  std::vector<int64_t> starts_;
  h5::Group group_;
  h5::Array statistics_;
  h5::Array foreground_;
  h5::Array values_;
  SummaryTotals totals_;
};

struct StoredSummaries {
  /// Null unless the split has them for those cases, and no HDF5 program has written to the file
  /// since.
  static std::unique_ptr<StoredSummaries> open(const h5::Group& split, std::span<const Case> cases,
                                               int64_t channels);

  std::vector<ChannelStatistics> statistics;  ///< [cases, channels]
  SummaryTotals totals;
  h5::Array foreground;  ///< These two have the cases' samples one after the other.
  h5::Array values;
};

}  // namespace convoy
