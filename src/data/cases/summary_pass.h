// Summarising all cases of a dataset by reading them, with bounded memory.
#pragma once

#include <functional>

#include "summary.h"

namespace convoy {

class SummaryPass {
 public:
  /// The cases, which must outlive it, come from their files in whole blocks of `grain`.
  SummaryPass(Cases& cases, const Extents& grain);

  /// The most memory that run() takes.
  int64_t bytes() const { return readers_ * bytes_per_reader_; }

  /// Calls use(index, summary) for each case, in any order and on any thread, but one at a time.
  void run(const std::function<void(int64_t, const CaseSummary&)>& use) const;

 private:
  /// The size of the slabs in which a case is read. They have whole slices, or whole lines of one.
  Extents slab_of(const Extents& extents) const;
  CaseSummary summarise(int64_t index) const;

  Cases& cases_;
  Extents grain_;
  int64_t position_bytes_;
  int64_t scratch_bytes_ = 0;
  int64_t bytes_per_reader_ = 0;
  int readers_ = 1;
};

}  // namespace convoy
