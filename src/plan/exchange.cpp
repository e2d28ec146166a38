#include <algorithm>
#include <bit>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/plan/peers.h"
#include "steps.h"

namespace convoy {
namespace {

constexpr int64_t chunk_bytes = chunk_floats * sizeof(float);

/// A message of some chunks of a sum. They lie at `offset`.
Transfer transfer_of(int peer, int64_t offset, Range slots, Range chunks) {
  return {peer, offset, chunks.size() * chunk_bytes, slots, chunks.begin};
}

/// Recursive halving, neighbours first. When each rank holds one subtree of the same level, every
/// round adds siblings, and in all a rank moves as many bytes as in a ring all-reduce.
void halve(Bucket& bucket, PartialSum mine, const Placement& placement, Plan& plan) {
  bucket.own_chunks = bucket.chunks;
  const int64_t inbox_chunks = placement.ranks > 1 ? ceil_div(bucket.chunks.size(), 2) : 0;
  const int64_t inbox = plan.add_region("exchange", inbox_chunks * chunk_bytes);
  const auto place_of = [&](Range chunks) { return mine.offset + chunks.begin * chunk_bytes; };
  for (int bit = 1; bit < placement.ranks; bit *= 2) {
    const int peer = placement.rank ^ bit;
    const int side = placement.rank < peer ? 0 : 1;
    const Range kept = share_of(bucket.own_chunks, 2, side);
    const Range given = share_of(bucket.own_chunks, 2, 1 - side);
    const int64_t first_slot = mine.slots.begin - side * mine.slots.size();
    const Range both{first_slot, first_slot + 2 * mine.slots.size()};
    bucket.reduce.push_back(
        {.sends = {transfer_of(peer, place_of(given), mine.slots, given)},
         .receives = {transfer_of(peer, inbox, share_of(both, 2, 1 - side), kept)},
         .additions = {{place_of(kept), inbox, kept.size() * chunk_floats}}});
    bucket.gather.insert(bucket.gather.begin(), {{{peer, kept}}, {{peer, given}}});
    bucket.own_chunks = kept;
    mine.slots = both;
  }
  bucket.totals = place_of(bucket.own_chunks);
}

std::vector<Range> subtrees_of_rank(int rank, int ranks, int64_t slot_count) {
  return subtrees_of(share_of({0, slot_count}, ranks, rank), slot_count);
}

/// For any other rank count: each rank receives its own chunks of every subtree, and adds them.
///
/// That takes about as many copies of the variables as a rank has subtrees. A plan that limits its
/// copies therefore swaps a piece of each share at a time, through the plan's one staging area.
class SubtreeSwap {
 public:
  SubtreeSwap(Bucket& bucket, const std::vector<PartialSum>& mine, int64_t slot_count,
              const Placement& placement, Plan& plan)
      : bucket_(bucket), mine_(mine), slot_count_(slot_count), placement_(placement), plan_(plan) {}

  void schedule() {
    bucket_.own_chunks = share_of_rank(placement_.rank);
    GatherRound gather;
    for (const int peer : exchange_peers(placement_.rank, placement_.ranks, slot_count_)) {
      gather.sends.push_back({peer, bucket_.own_chunks});
      gather.receives.push_back({peer, share_of_rank(peer)});
    }
    bucket_.gather = {gather};
    // The first rank's share is the largest.
    const int64_t pieces =
        is_staged() ? ceil_div(share_of_rank(0).size(), plan_.spills.piece_chunks) : 1;
    for (piece_ = 0; piece_ < pieces; ++piece_) add_round();
  }

 private:
  bool is_staged() const { return plan_.spills.piece_chunks > 0; }
  Range share_of_rank(int rank) const { return share_of(bucket_.chunks, placement_.ranks, rank); }

  /// The chunks of a rank's share that this round sums.
  Range piece_of(int rank) const {
    const Range share = share_of_rank(rank);
    if (!is_staged()) return share;
    const int64_t first = std::min(share.begin + piece_ * plan_.spills.piece_chunks, share.end);
    return {first, std::min(first + plan_.spills.piece_chunks, share.end)};
  }

  int64_t take_room(Range chunks) {
    const int64_t bytes = chunks.size() * chunk_bytes;
    if (!is_staged()) return plan_.add_region("exchange", bytes);
    return plan_.spills.staging + std::exchange(staged_bytes_, staged_bytes_ + bytes);
  }

  /// Returns where these chunks of one of the rank's sums lie on the device, once they are fetched.
  int64_t place_of(const PartialSum& sum, Range chunks, ReduceRound& round) {
    const int64_t offset = sum.offset + chunks.begin * chunk_bytes;
    if (!sum.is_spilled) return offset;
    const int64_t room = take_room(chunks);
    round.fetches.push_back({SumMove::Kind::fetch, room, offset, chunks.size() * chunk_floats});
    return room;
  }

  void add_round() {
    ReduceRound& round = bucket_.reduce.emplace_back();
    staged_bytes_ = 0;
    const Range own = piece_of(placement_.rank);
    SumStack stack(slot_count_, own.size() * chunk_floats);
    // The next round reuses the staging area, so the totals must end outside it.
    if (is_staged()) stack.keep_total_at(place_of(mine_.back(), own, round));
    for (int peer = 0; peer < placement_.ranks; ++peer) {
      const Range theirs = piece_of(peer);
      for (const PartialSum& sum : mine_) {
        const int64_t offset = place_of(sum, theirs, round);
        if (peer == placement_.rank) {
          stack.push({sum.slots, offset}, round.additions);
        } else {
          round.sends.push_back(transfer_of(peer, offset, sum.slots, theirs));
        }
      }
      if (peer == placement_.rank) continue;
      for (const Range slots : subtrees_of_rank(peer, placement_.ranks, slot_count_)) {
        round.receives.push_back(transfer_of(peer, take_room(own), slots, own));
        stack.push({slots, round.receives.back().offset}, round.additions);
      }
    }
    if (piece_ == 0) bucket_.totals = stack.sums().at(0).offset;
  }

  Bucket& bucket_;
  const std::vector<PartialSum>& mine_;
  int64_t slot_count_;
  const Placement& placement_;
  Plan& plan_;
  int64_t piece_ = 0;
  int64_t staged_bytes_ = 0;
};

}  // namespace

std::vector<int> exchange_peers(int rank, int ranks, int64_t slot_count) {
  const bool halves = ranks_hold_equal_subtrees(ranks, slot_count);
  std::vector<int> peers;
  for (int peer = 0; peer < ranks; ++peer) {
    const auto differing_bits = static_cast<unsigned>(rank ^ peer);
    if (halves ? std::has_single_bit(differing_bits) : peer != rank) peers.push_back(peer);
  }
  return peers;
}

void add_staging(const std::vector<PartialSum>& mine, int64_t slot_count,
                 const Placement& placement, Plan& plan) {
  if (ranks_hold_equal_subtrees(placement.ranks, slot_count)) return;
  int64_t subtrees = 0;
  for (int rank = 0; rank < placement.ranks; ++rank) {
    subtrees += std::ssize(subtrees_of_rank(rank, placement.ranks, slot_count));
  }
  ensure(subtrees > 0, "some rank has a micro-batch");
  // All ranks must cut the same pieces. A round receives one of each other subtree, and fetches one
  // of each spilled sum for every rank.
  SpillPlan& spills = plan.spills;
  spills.piece_chunks = std::max<int64_t>(plan.flat.chunks / (windows_per_sum * subtrees), 1);
  const int64_t pieces = subtrees - std::ssize(mine) +
                         placement.ranks * std::ranges::count_if(mine, &PartialSum::is_spilled);
  spills.staging = plan.add_region("exchange", pieces * spills.piece_chunks * chunk_bytes);
}

void plan_exchange(Bucket& bucket, const std::vector<PartialSum>& mine, int64_t slot_count,
                   const Placement& placement, Plan& plan) {
  if (ranks_hold_equal_subtrees(placement.ranks, slot_count)) {
    return halve(bucket, mine.at(0), placement, plan);
  }
  SubtreeSwap(bucket, mine, slot_count, placement, plan).schedule();
}

}  // namespace convoy
