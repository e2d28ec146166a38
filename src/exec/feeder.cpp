#include "feeder.h"

#include "convoy/kernels/elementwise.h"

namespace convoy {

Feeder::Feeder(const Rank& rank, const Program& program, const ProgramPlan& plan) : rank_(rank) {
  int64_t used = 0;
  for (size_t id = 0; id < program.values().size(); ++id) {
    const Value& value = program.values()[id];
    if (value.source != Value::Source::feed || static_cast<Feed>(value.index) == Feed::carried) {
      continue;
    }
    inlets_.push_back(
        {static_cast<Feed>(value.index), value.type.bytes(), plan.value_offsets[id], used});
    used += round_up(value.type.bytes(), arena_alignment);
  }
  if (rank.plan.inbox == not_placed) return;

  // Copying floats keeps any bits, and both places are padded past the last one.
  std::vector<Command> copies;
  for (const Inlet& inlet : inlets_) {
    const kernels::CopyColumns copy{
        .x = rank.floats(rank.plan.inbox + inlet.in_inbox),
        .y = rank.floats(rank.plan.lanes[0].activations + inlet.in_activations)};
    copies.emplace_back(map_command(copy, 1, ceil_div(inlet.bytes, sizeof(float)))).label =
        "the input";
  }
  unpack_ = &rank.engine.prepare(copies);
  rank.engine.rehearse(0, *unpack_);
}

void Feeder::feed(int lane, const MicroBatch& batch, const kernels::SlotInfo* info) const {
  Engine& engine = rank_.engine;
  for (const Inlet& inlet : inlets_) {
    const void* source = info;
    if (inlet.feed == Feed::images) source = batch.images;
    if (inlet.feed == Feed::labels) source = batch.labels;
    if (unpack_ == nullptr) {
      engine.upload(lane, rank_.bytes(rank_.plan.lanes[lane].activations + inlet.in_activations),
                    source, inlet.bytes);
    } else {
      engine.upload(upload_stream, rank_.bytes(rank_.plan.inbox + inlet.in_inbox), source,
                    inlet.bytes);
    }
  }
  if (unpack_ == nullptr) return;
  engine.order(upload_stream, lane);
  engine.enqueue(lane, *unpack_);
  engine.order(lane, upload_stream);  // Only then is the inbox free again.
}

}  // namespace convoy
