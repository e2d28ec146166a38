#include "sum_mover.h"

#include "updater.h"

namespace convoy {

Routine SumMover::prepare(const std::vector<SumMove>& moves) {
  const SpillPlan& spills = rank_.plan.spills;
  const auto bytes_of = [](int64_t floats) { return byte_count({floats}, DType::f32); };
  Routine routine(rank_);
  for (const SumMove& move : moves) {
    std::byte* device = rank_.bytes(move.device);
    std::byte* host = rank_.spill_area + move.host;
    if (move.kind == SumMove::Kind::spill) routine.add_copy(host, device, bytes_of(move.count));
    if (move.kind == SumMove::Kind::fetch) routine.add_copy(device, host, bytes_of(move.count));
    if (move.kind != SumMove::Kind::add) continue;
    for (int64_t done = 0; done < move.count; done += spills.window_floats) {
      const int64_t count = std::min(move.count - done, spills.window_floats);
      routine.add_copy(rank_.bytes(spills.window), host + bytes_of(done), bytes_of(count));
      routine.add(addition_to(move.device + bytes_of(done), count));
    }
  }
  return routine;
}

const Sequence& SumMover::addition_to(int64_t offset, int64_t count) {
  const Sequence*& known = additions_[{offset, count}];
  if (known == nullptr) {
    known = &rank_.engine.prepare(commands_of(rank_, {{offset, rank_.plan.spills.window, count}}));
  }
  return *known;
}

}  // namespace convoy
