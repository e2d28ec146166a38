// The one order in which the slots' contributions are added, whoever computes them.
//
// The root of the tree covers all slots. A node splits in the middle, and its left half takes the
// odd slot out.
#pragma once

#include <optional>
#include <vector>

#include "convoy/base/shape.h"

namespace convoy {

/// into[0..count) += from[0..count), over floats at byte offsets in the arena.
struct Addition {
  int64_t into = 0;
  int64_t from = 0;
  int64_t count = 0;
};

/// The sum of a whole subtree, and where it lies.
struct PartialSum {
  Range slots;
  int64_t offset = 0;
  bool is_spilled = false;  ///< Then `offset` is into the spill area; see accumulation.h.
};

/// Whether two neighbouring subtrees are the children of one node.
bool are_siblings(Range left, Range right, int64_t slot_count);

/// The largest subtrees that together cover `run`, left to right.
std::vector<Range> subtrees_of(Range run, int64_t slot_count);

/// Whether each rank's share of the slots is one subtree, all of one level. Ranks can then exchange
/// by recursive halving.
bool ranks_hold_equal_subtrees(int ranks, int64_t slot_count);

/// Takes partial sums from left to right, and adds up two as soon as they are siblings.
class SumStack {
 public:
  /// Each sum has `count` floats.
  SumStack(int64_t slot_count, int64_t count) : slot_count_(slot_count), count_(count) {}

  /// A total takes the place of its left term, unless the right one lies at this offset.
  void keep_total_at(int64_t offset) { home_ = offset; }

  /// Appends the additions that this makes possible to `additions`.
  void push(PartialSum sum, std::vector<Addition>& additions);

  const std::vector<PartialSum>& sums() const { return sums_; }

 private:
  int64_t slot_count_;
  int64_t count_;
  std::optional<int64_t> home_;
  std::vector<PartialSum> sums_;
};

}  // namespace convoy
