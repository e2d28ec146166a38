#include <bit>

#include "convoy/plan/peers.h"
#include "steps.h"

namespace convoy {
namespace {

constexpr int64_t chunk_bytes = chunk_floats * sizeof(float);

Transfer transfer_of(int peer, int64_t sums, Range chunks) {
  return {peer, sums + chunks.begin * chunk_bytes, chunks.size() * chunk_bytes};
}

/// Recursive halving, neighbours first. When each rank holds one subtree of the same level, every
/// round adds siblings, and in all a rank moves as many bytes as in a ring all-reduce.
void halve(Bucket& bucket, int64_t sums, const Placement& placement, Plan& plan) {
  bucket.own_chunks = bucket.chunks;
  const int64_t inbox_chunks = placement.ranks > 1 ? ceil_div(bucket.chunks.size(), 2) : 0;
  const int64_t inbox = plan.add_region("exchange", inbox_chunks * chunk_bytes);
  for (int bit = 1; bit < placement.ranks; bit *= 2) {
    const int peer = placement.rank ^ bit;
    const int side = placement.rank < peer ? 0 : 1;
    const Range kept = share_of(bucket.own_chunks, 2, side);
    const Range given = share_of(bucket.own_chunks, 2, 1 - side);
    bucket.reduce.push_back(
        {.sends = {transfer_of(peer, sums, given)},
         .receives = {{peer, inbox, kept.size() * chunk_bytes}},
         .additions = {{sums + kept.begin * chunk_bytes, inbox, kept.size() * chunk_floats}}});
    bucket.gather.insert(bucket.gather.begin(), {{{peer, kept}}, {{peer, given}}});
    bucket.own_chunks = kept;
  }
  bucket.totals = sums + bucket.own_chunks.begin * chunk_bytes;
}

/// For any other rank count: each rank receives its own chunks of every subtree, and adds them.
void swap_subtrees(Bucket& bucket, const std::vector<PartialSum>& mine, int64_t slot_count,
                   const Placement& placement, Plan& plan) {
  const auto chunks_of = [&](int rank) { return share_of(bucket.chunks, placement.ranks, rank); };
  bucket.own_chunks = chunks_of(placement.rank);
  const int64_t my_bytes = bucket.own_chunks.size() * chunk_bytes;
  ReduceRound reduce;
  GatherRound gather;
  SumStack stack(slot_count, bucket.own_floats().size());
  for (int peer = 0; peer < placement.ranks; ++peer) {
    if (peer == placement.rank) {
      for (const PartialSum& sum : mine) {
        stack.push({sum.slots, sum.offset + bucket.own_chunks.begin * chunk_bytes},
                   reduce.additions);
      }
      continue;
    }
    for (const PartialSum& sum : mine) {
      reduce.sends.push_back(transfer_of(peer, sum.offset, chunks_of(peer)));
    }
    for (const Range slots :
         subtrees_of(share_of({0, slot_count}, placement.ranks, peer), slot_count)) {
      const int64_t inbox = plan.add_region("exchange", my_bytes);
      reduce.receives.push_back({peer, inbox, my_bytes});
      stack.push({slots, inbox}, reduce.additions);
    }
    gather.sends.push_back({peer, bucket.own_chunks});
    gather.receives.push_back({peer, chunks_of(peer)});
  }
  bucket.totals = stack.sums().at(0).offset;
  bucket.reduce = {reduce};
  bucket.gather = {gather};
}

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

void plan_exchange(Bucket& bucket, const std::vector<PartialSum>& mine, int64_t slot_count,
                   const Placement& placement, Plan& plan) {
  if (ranks_hold_equal_subtrees(placement.ranks, slot_count)) {
    return halve(bucket, mine.at(0).offset, placement, plan);
  }
  swap_subtrees(bucket, mine, slot_count, placement, plan);
}

}  // namespace convoy
