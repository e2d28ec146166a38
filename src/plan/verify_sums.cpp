// Plays a rank's additions, moves and messages through, with each buffer holding the slots whose
// sum it has. It shares no logic with the code that plans them.
#include <algorithm>
#include <map>

#include "convoy/base/error.h"
#include "steps.h"

namespace convoy {
namespace {

/// Whether the tree has a node whose children are these.
bool are_children(Range left, Range right, int64_t slot_count) {
  Range node{0, slot_count};
  while (node.size() > 1) {
    const int64_t middle = node.end - node.size() / 2;
    if (left == Range{node.begin, middle} && right == Range{middle, node.end}) return true;
    (left.begin < middle ? node.end : node.begin) = middle;
  }
  return false;
}

/// What a run of floats holds: the sum over some slots of the flat layout's floats from `first` on.
struct HeldSum {
  Range slots;
  int64_t first = 0;
  int64_t count = 0;
};

/// The sums in one memory, by byte offset. They never overlap.
class HeldSums {
 public:
  bool is_empty() const { return sums_.empty(); }

  void put(int64_t offset, const HeldSum& sum) {
    const auto next = sums_.lower_bound(offset);
    ensure((next == sums_.end() || offset + bytes_of(sum.count) <= next->first) &&
               (next == sums_.begin() || end_of(*std::prev(next)) <= offset),
           "no partial sum is overwritten before it is used");
    sums_[offset] = sum;
  }

  /// Removes the floats, which must all be of one sum, and leaves the rest of that.
  HeldSum take(int64_t offset, int64_t count) {
    const auto next = sums_.upper_bound(offset);
    ensure(next != sums_.begin() && offset + bytes_of(count) <= end_of(*std::prev(next)),
           "a partial sum is read where it lies, and only once");
    const auto [start, whole] = *std::prev(next);
    sums_.erase(start);
    const int64_t before = (offset - start) / bytes_of(1);
    const int64_t after = whole.count - before - count;
    if (before > 0) sums_[start] = {whole.slots, whole.first, before};
    if (after > 0)
      sums_[offset + bytes_of(count)] = {whole.slots, whole.first + before + count, after};
    return {whole.slots, whole.first + before, count};
  }

  /// How many floats lie together from `offset` on, or 0.
  int64_t count_at(int64_t offset) const {
    const auto found = sums_.find(offset);
    return found != sums_.end() ? found->second.count : 0;
  }

  static int64_t bytes_of(int64_t floats) { return byte_count({floats}, DType::f32); }

 private:
  static int64_t end_of(const std::pair<const int64_t, HeldSum>& entry) {
    return entry.first + bytes_of(entry.second.count);
  }

  std::map<int64_t, HeldSum> sums_;
};

/// One phase's sums on one rank. The lanes' additions and moves cover all chunks, of which only the
/// phase's count.
class SumPlayer {
 public:
  SumPlayer(const Plan& plan, const PhasePlan& phase, int64_t slot_count)
      : plan_(plan),
        slot_count_(slot_count),
        first_(phase.chunks.begin * chunk_floats),
        count_(phase.chunks.size() * chunk_floats) {}

  void run_slot(const SlotRun& run) {
    const int64_t skipped = HeldSums::bytes_of(first_);
    if (run.follows_mark) followed_ = std::max(followed_, marks_[*run.follows_mark]);
    use_on_lane(run.sums);
    arena_.put(run.sums + skipped, {{run.slot, run.slot + 1}, first_, count_});
    for (const Addition& addition : run.additions) {
      use_on_lane(addition.into);
      use_on_lane(addition.from);
      ensure(addition.count == plan_.flat.floats(), "a lane adds whole sums");
      add({addition.into + skipped, addition.from + skipped, count_});
    }
    for (const SumMove& whole : run.moves) {
      ensure(whole.count == plan_.flat.floats(), "a lane moves whole sums");
      move({whole.kind, whole.device + skipped, whole.host + skipped, count_});
      last_moves_[whole.device] = ++moves_;
    }
    if (run.sets_mark) marks_[*run.sets_mark] = moves_;
  }

  void run_bucket(const Bucket& bucket) {
    for (const Addition& addition : bucket.additions) add(addition);
    for (const SumMove& each : bucket.moves) move(each);
    for (const ReduceRound& round : bucket.reduce) run_round(round);
    // The totals may have come in pieces.
    const Range own = bucket.own_floats();
    for (int64_t first = own.begin; first < own.end;) {
      const int64_t offset = bucket.totals + HeldSums::bytes_of(first - own.begin);
      const int64_t count = std::clamp<int64_t>(arena_.count_at(offset), 1, own.end - first);
      const HeldSum total = arena_.take(offset, count);
      ensure(total.slots == Range{0, slot_count_} && total.first == first,
             "the totals are those of all slots");
      first += count;
    }
  }

  bool has_used_all() const { return arena_.is_empty() && spilled_.is_empty(); }

 private:
  void use_on_lane(int64_t buffer) {
    ensure(last_moves_[buffer] <= followed_, "a lane waits for the moves of a buffer that it uses");
  }

  void add(const Addition& addition) {
    if (addition.count == 0) return;
    add_to(addition.into, arena_.take(addition.from, addition.count));
  }

  void add_to(int64_t offset, const HeldSum& term) {
    const HeldSum sum = arena_.take(offset, term.count);
    const auto [left, right] =
        std::minmax(sum.slots, term.slots, [](Range a, Range b) { return a.begin < b.begin; });
    ensure(sum.first == term.first && are_children(left, right, slot_count_),
           "an addition joins siblings in the tree of sums");
    arena_.put(offset, {{left.begin, right.end}, sum.first, sum.count});
  }

  void move(const SumMove& move) {
    if (move.count == 0) return;
    ensure(move.host >= 0 && move.host + HeldSums::bytes_of(move.count) <= plan_.spills.host_bytes,
           "a spilled sum lies inside the spill area");
    if (move.kind == SumMove::Kind::spill) {
      return spilled_.put(move.host, arena_.take(move.device, move.count));
    }
    const HeldSum sum = spilled_.take(move.host, move.count);
    if (move.kind == SumMove::Kind::fetch) return arena_.put(move.device, sum);
    ensure(plan_.spills.window_floats > 0, "spilled sums have a window to come back through");
    add_to(move.device, sum);
  }

  void run_round(const ReduceRound& round) {
    for (const SumMove& fetch : round.fetches) move(fetch);
    // Receives come first, since they may land while the sends are still being read.
    for (const Transfer& receive : round.receives) {
      if (receive.bytes > 0) arena_.put(receive.offset, content_of(receive));
    }
    for (const Transfer& send : round.sends) {
      if (send.bytes == 0) continue;
      const HeldSum meant = content_of(send);
      const HeldSum sent = arena_.take(send.offset, meant.count);
      ensure(sent.slots == meant.slots && sent.first == meant.first,
             "a message holds the sum that its receiver expects");
    }
    for (const Addition& addition : round.additions) add(addition);
  }

  static HeldSum content_of(const Transfer& message) {
    return {message.slots, message.first_chunk * chunk_floats,
            message.bytes / HeldSums::bytes_of(1)};
  }

  const Plan& plan_;
  int64_t slot_count_;
  int64_t first_;
  int64_t count_;
  HeldSums arena_;
  HeldSums spilled_;

  // The lane's moves are counted as they are enqueued, and finish in that order.
  int64_t moves_ = 0;
  int64_t followed_ = 0;                   ///< So many are sure to be done before the lane goes on.
  std::map<int64_t, int64_t> last_moves_;  ///< By buffer.
  std::map<int, int64_t> marks_;
};

}  // namespace

void verify_sums(const Plan& plan, const PhasePlan& phase, int64_t slot_count) {
  if (phase.chunks.empty()) return;
  SumPlayer player(plan, phase, slot_count);
  for (const Lane& lane : plan.lanes) {
    for (const SlotRun& run : lane.slots) player.run_slot(run);
  }
  for (const Bucket& bucket : phase.buckets) player.run_bucket(bucket);
  ensure(player.has_used_all(), "every partial sum is added or sent");
}

}  // namespace convoy
