// Summarising all cases of a dataset by reading them, with bounded memory.
#pragma once

#include <functional>

#include "summary.h"

namespace convoy {

/// The boxes in which a case is read line by line. Each has whole slices, or whole lines of one,
/// and none is larger than the first.
std::vector<Box> slabs_of(const Cases& cases, int64_t index);

class SummaryPass {
 public:
  /// The cases must outlive it.
  explicit SummaryPass(Cases& cases);

  /// The most memory that run() takes.
  int64_t bytes() const { return readers_ * bytes_per_reader_; }

  /// Calls use(index, summary) for each case, in any order and on any thread, but one at a time.
  void run(const std::function<void(int64_t, const CaseSummary&)>& use) const;

 private:
  CaseSummary summarise(int64_t index) const;

  Cases& cases_;
  int64_t scratch_bytes_ = 0;
  int64_t bytes_per_reader_ = 0;
  int readers_ = 1;
};

}  // namespace convoy
