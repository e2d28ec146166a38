#include "window_pass.h"

#include <future>

#include "convoy/base/progress.h"
#include "convoy/data/read_ahead.h"

namespace convoy {
namespace {

/// An owner and its helpers. They go through the owner's micro-batches in rounds, and in each round
/// every member takes as many as it has lanes.
class OwnerTeam {
 public:
  /// `lanes` has a number for each rank.
  OwnerTeam(int owner, const CaseOwners& owners, std::span<const int64_t> lanes,
            int64_t micro_batch)
      : members{owner}, rows(owners.rows_of(owner)), starts_{0, lanes[owner]} {
    if (!rows.empty()) batches_ = {rows.begin / micro_batch, ceil_div(rows.end, micro_batch)};
    for (int rank = 0; rank < std::ssize(lanes); ++rank) {
      if (rank == owner || owners.owner_served_by(rank) != owner) continue;
      members.push_back(rank);
      starts_.push_back(starts_.back() + lanes[rank]);
    }
  }

  int64_t rounds() const { return ceil_div(batches_.size(), starts_.back()); }

  /// The micro-batches that members[member] computes in a round.
  Range turn_of(int64_t member, int64_t round) const {
    const int64_t first = batches_.begin + round * starts_.back();
    return {std::min(first + starts_[member], batches_.end),
            std::min(first + starts_[member + 1], batches_.end)};
  }

  std::vector<int> members;  ///< Their ranks, with the owner first.
  Range rows;                ///< Those of the owner's cases.

 private:
  std::vector<int64_t> starts_;  // of each member's turn in a round, and then the round's length
  Range batches_;
};

std::vector<Message> messages_of(std::span<InferenceSlot> slots, int peer) {
  std::vector<Message> messages;
  for (InferenceSlot& slot : slots) {
    for (auto& [name, bytes] : slot.outputs) {
      messages.push_back({peer, bytes.data(), std::ssize(bytes)});
    }
  }
  return messages;
}

/// Stitches the outputs of an owner's micro-batches, and calls the pass's callbacks.
class OutputTaker {
 public:
  OutputTaker(const WindowPass& pass, const Rank& rank, std::span<const InferenceSlot> slots,
              const WindowLayout& layout, Range rows)
      : pass_(pass),
        micro_batch_(rank.graph.micro_batch),
        rows_(rows),
        stitcher_(layout, pass.output, pass.threads) {
    if (!rank.engine.model().runs_ahead) return;
    for (const InferenceSlot& slot : slots) {
      held_.push_back({RowBuffer({}, micro_batch_), {}, slot.outputs});
    }
  }

  /// `slots` hold the micro-batches from `first` on. They may be filled again as soon as it
  /// returns.
  void take(std::span<InferenceSlot> slots, int64_t first) {
    if (held_.empty()) return take_now(slots, first);
    finish();
    for (size_t i = 0; i < slots.size(); ++i) held_[i].outputs.swap(slots[i].outputs);
    pending_ = std::async(std::launch::async, &OutputTaker::take_now, this,
                          std::span(held_).first(slots.size()), first);
  }

  /// Waits for the work in the background, and throws what went wrong in it.
  void finish() {
    if (pending_.valid()) pending_.get();
  }

 private:
  void take_now(std::span<const InferenceSlot> slots, int64_t micro_batch) {
    for (const InferenceSlot& slot : slots) {
      const int64_t first = micro_batch * micro_batch_;
      const Range own = intersect({first, first + micro_batch_}, rows_);
      if (pass_.on_micro_batch && own.begin == first) pass_.on_micro_batch(micro_batch, slot);
      for (int64_t row = own.begin; row < own.end; ++row) {
        const StitchedCase* answer = stitcher_.add(row, slot.output(pass_.stitched, row - first));
        if (answer != nullptr) pass_.on_case(*answer, slot, row - first);
      }
      ++micro_batch;
    }
  }

  const WindowPass& pass_;
  int64_t micro_batch_;
  Range rows_;
  Stitcher stitcher_;
  std::vector<InferenceSlot> held_;  // These have the outputs that the background works on.
  std::future<void> pending_;        // It comes last, since destroying it waits for that work.
};

}  // namespace

/// A case goes with its middle row.
int64_t CaseOwners::first_case_from(int64_t row) const {
  if (row == layout_.rows()) return layout_.cases().count();
  const int64_t index = layout_.case_at(row);
  const Range rows = layout_.rows_of(index);
  return rows.begin + rows.size() / 2 < row ? index + 1 : index;
}

Range CaseOwners::cases_of(int rank) const {
  if (rank >= owners_) return {};
  const Range share = share_of({0, layout_.rows()}, owners_, rank);
  return {first_case_from(share.begin), first_case_from(share.end)};
}

Range CaseOwners::rows_of(int rank) const {
  const Range cases = cases_of(rank);
  if (cases.empty()) return {};
  return {layout_.rows_of(cases.begin).begin, layout_.rows_of(cases.end - 1).end};
}

int CaseOwners::owner_served_by(int rank) const {
  if (!cases_of(rank).empty()) return rank;
  const Range share = share_of({0, layout_.rows()}, owners_, rank % owners_);
  const int64_t row = std::min(share.begin + share.size() / 2, layout_.rows() - 1);
  int owner = 0;
  while (rows_of(owner).end <= row) ++owner;
  return owner;
}

void WindowPass::run(const Rank& rank, Inference& inference, Dataset& windows,
                     const CaseOwners& owners) const {
  const std::span<InferenceSlot> slots = inference.slots();
  const int64_t size = rank.graph.micro_batch;
  const int64_t all_rows = windows.info().rows;
  const OwnerTeam team(owners.owner_served_by(rank.ranks.rank()), owners,
                       all_gather(rank.ranks, int64_t{std::ssize(slots)}), size);
  const int64_t self = std::ranges::find(team.members, rank.ranks.rank()) - team.members.begin();
  const auto rows_in = [&](Range batches) {
    return Range{batches.begin * size, std::min(batches.end * size, all_rows)};
  };
  ReadAhead ahead(windows, slots[0].rows.fields(),
                  [&](int64_t round) { return rows_in(team.turn_of(self, round)); });
  const auto compute = [&](Range batches) {
    for (int64_t i = 0; i < batches.size(); ++i) {
      slots[i].read(ahead, rows_in({batches.begin + i, batches.begin + i + 1}));
    }
    inference.run(batches.size());
    return slots.first(batches.size());
  };

  if (self > 0) {
    for (int64_t round = 0; !team.turn_of(self, round).empty(); ++round) {
      rank.ranks.exchange(messages_of(compute(team.turn_of(self, round)), team.members[0]), {});
    }
    return;
  }
  OutputTaker taker(*this, rank, slots, *windows.windows(), team.rows);
  for (int64_t round = 0; round < team.rounds(); ++round) {
    taker.take(compute(team.turn_of(0, round)), team.turn_of(0, round).begin);
    for (int64_t helper = 1; helper < std::ssize(team.members); ++helper) {
      const Range batches = team.turn_of(helper, round);
      for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
        rank.ranks.exchange({}, messages_of(slots.first(1), team.members[helper]));
        taker.take(slots.first(1), batch);
      }
    }
    if (progress != nullptr) progress->update((round + 1) * all_rows / team.rounds());
  }
  taker.finish();
}

}  // namespace convoy
