#include "convoy/plan/accumulation.h"

#include <algorithm>
#include <bit>

#include "convoy/base/error.h"

namespace convoy {
namespace {

/// The stack's spilled sums are its first `spilled_`, and each lies at its depth in the spill area.
class Accumulator {
 public:
  Accumulator(Range slots, int64_t slot_count, const AccumulationLimits& limits,
              const std::function<int64_t()>& new_buffer)
      : first_slot_(slots.begin),
        slot_count_(slot_count),
        limits_(limits),
        new_buffer_(new_buffer) {}

  void add_slot(int64_t slot) {
    SlotRun run{.slot = slot};
    run.sums = take_buffer(run);
    PartialSum sum{{slot, slot + 1}, run.sums};
    std::vector<PartialSum>& stack = result_.sums;
    for (; !stack.empty() && are_siblings(stack.back().slots, sum.slots, slot_count_);
         stack.pop_back()) {
      sum = {{stack.back().slots.begin, sum.slots.end}, join(stack.back(), sum, run)};
    }
    stack.push_back(sum);
    result_.slots.push_back(std::move(run));
  }

  Accumulation take_result() { return std::move(result_); }

 private:
  /// Returns the buffer that then holds the total.
  int64_t join(const PartialSum& left, const PartialSum& right, SlotRun& run) {
    if (left.is_spilled) {
      run.moves.push_back({SumMove::Kind::add, right.offset, left.offset, limits_.floats});
      --spilled_;
      return right.offset;
    }
    if (limits_.floats > 0) run.additions.push_back({left.offset, right.offset, limits_.floats});
    free_.push_back(right.offset);
    return left.offset;
  }

  int64_t take_buffer(SlotRun& run) {
    if (!free_.empty()) {
      const int64_t buffer = free_.back();
      free_.pop_back();
      return buffer;
    }
    const int64_t held = std::ssize(result_.sums) - spilled_;
    return limits_.most_buffers == 0 || held < limits_.most_buffers ? new_buffer_()
                                                                    : spill_for(run);
  }

  /// Frees the buffer of the deepest sum on the device. Its copy starts as soon as the sum is
  /// complete, and so runs beside all the slots between that one and `run`.
  int64_t spill_for(SlotRun& run) {
    const int depth = spilled_++;
    PartialSum& sum = result_.sums[depth];
    const int64_t buffer = sum.offset;
    sum = {sum.slots, byte_count({depth, limits_.floats}, DType::f32), true};
    SlotRun& source = result_.slots[sum.slots.end - 1 - first_slot_];
    source.moves.push_back({SumMove::Kind::spill, buffer, sum.offset, limits_.floats});
    source.sets_mark = run.follows_mark = limits_.first_mark + depth;
    result_.spilled_sums = std::max(result_.spilled_sums, spilled_);
    return buffer;
  }

  int64_t first_slot_;
  int64_t slot_count_;
  const AccumulationLimits& limits_;
  const std::function<int64_t()>& new_buffer_;
  Accumulation result_;
  std::vector<int64_t> free_;
  int spilled_ = 0;
};

}  // namespace

Accumulation accumulate(Range slots, int64_t slot_count, const AccumulationLimits& limits,
                        const std::function<int64_t()>& new_buffer) {
  ensure(limits.most_buffers == 0 || limits.most_buffers >= 2, "an addition has two buffers");
  Accumulator accumulator(slots, slot_count, limits, new_buffer);
  for (int64_t slot = slots.begin; slot < slots.end; ++slot) accumulator.add_slot(slot);
  return accumulator.take_result();
}

int buffers_needed(Range slots, int64_t slot_count) {
  // A subtree of n slots takes floor(log2 n) + 1, while each earlier subtree's sum waits in one.
  int most = 0;
  int waiting = 0;
  for (const Range subtree : subtrees_of(slots, slot_count)) {
    const auto own = static_cast<int>(std::bit_width(static_cast<uint64_t>(subtree.size())));
    most = std::max(most, waiting++ + own);
  }
  return most;
}

int rank_with_most_buffers(int ranks, int64_t slot_count) {
  int found = 0;
  int most = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const int needed = buffers_needed(share_of({0, slot_count}, ranks, rank), slot_count);
    if (needed > most) found = rank;
    most = std::max(most, needed);
  }
  return found;
}

double spilling_seconds(Range slots, int64_t slot_count, int most_buffers, double slot_seconds,
                        double move_seconds) {
  const Accumulation all = accumulate(slots, slot_count, {1, most_buffers}, [] { return 0; });
  std::vector<double> marks(all.spilled_sums);
  double waited = 0;
  double lane = 0;  // when each of the two streams is done with its work so far
  double link = 0;
  for (const SlotRun& run : all.slots) {
    const double wait = run.follows_mark ? std::max(marks[*run.follows_mark] - lane, 0.0) : 0;
    waited += wait;
    lane += wait + slot_seconds;
    link = std::max(link, lane) + static_cast<double>(run.moves.size()) * move_seconds;
    if (run.sets_mark) marks[*run.sets_mark] = link;
  }
  // The exchange between ranks fetches the sums that are still spilled.
  const auto fetched = std::ranges::count_if(all.sums, &PartialSum::is_spilled);
  return waited + (link - lane) + static_cast<double>(fetched) * move_seconds;
}

}  // namespace convoy
