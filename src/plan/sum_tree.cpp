#include "convoy/plan/sum_tree.h"

#include <bit>

namespace convoy {
namespace {

void collect_subtrees(Range node, Range run, std::vector<Range>& found) {
  const Range common = intersect(node, run);
  if (common.empty()) return;
  if (common == node) {
    found.push_back(node);
    return;
  }
  collect_subtrees(share_of(node, 2, 0), run, found);
  collect_subtrees(share_of(node, 2, 1), run, found);
}

}  // namespace

std::vector<Range> subtrees_of(Range run, int64_t slot_count) {
  std::vector<Range> found;
  collect_subtrees({0, slot_count}, run, found);
  return found;
}

bool ranks_hold_equal_subtrees(int ranks, int64_t slot_count) {
  return std::has_single_bit(static_cast<unsigned>(ranks)) && slot_count % ranks == 0;
}

void SumStack::push(PartialSum sum, std::vector<Addition>& additions) {
  while (!sums_.empty()) {
    const PartialSum left = sums_.back();
    // Two neighbouring subtrees that make up one subtree can only be its children.
    const Range both{left.slots.begin, sum.slots.end};
    if (subtrees_of(both, slot_count_).size() != 1) break;
    if (count_ > 0) additions.push_back({left.offset, sum.offset, count_});
    sum = {both, left.offset};
    sums_.pop_back();
  }
  sums_.push_back(sum);
}

}  // namespace convoy
