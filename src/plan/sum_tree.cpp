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

bool are_siblings(Range left, Range right, int64_t slot_count) {
  // Two neighbouring subtrees that make up one subtree can only be its children.
  return subtrees_of({left.begin, right.end}, slot_count).size() == 1;
}

void SumStack::push(PartialSum sum, std::vector<Addition>& additions) {
  while (!sums_.empty() && are_siblings(sums_.back().slots, sum.slots, slot_count_)) {
    Addition addition{sums_.back().offset, sum.offset, count_};
    if (sum.offset == home_) std::swap(addition.into, addition.from);
    if (count_ > 0) additions.push_back(addition);
    sum = {{sums_.back().slots.begin, sum.slots.end}, addition.into};
    sums_.pop_back();
  }
  sums_.push_back(sum);
}

}  // namespace convoy
