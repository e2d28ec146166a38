#include "feeder.h"

#include <algorithm>

#include "convoy/kernels/elementwise.h"

namespace convoy {
namespace {

bool is_carried(const Program& program, const Feed& feed) {
  return std::ranges::count(program.carries(), feed.value, &Carry::feed) > 0;
}

Field field_of(const Program& program, const Feed& feed) {
  const TensorType& type = program.type(feed.value);
  return {feed.name, Shape(type.shape.begin() + 1, type.shape.end()), type.dtype};
}

}  // namespace

Fields Feeder::fields_of(const Program& program) {
  Fields fields;
  for (const Feed& feed : program.feeds()) {
    if (feed.name == step_info_feed || is_carried(program, feed)) continue;
    fields.push_back(field_of(program, feed));
  }
  return fields;
}

Feeder::Feeder(const Rank& rank, const Program& program, const ProgramPlan& plan) : rank_(rank) {
  int64_t used = 0;
  for (const Feed& feed : program.feeds()) {
    if (is_carried(program, feed)) continue;
    const int64_t bytes = program.type(feed.value).bytes();
    uploads_.push_back({field_of(program, feed), bytes, plan.value_offsets[feed.value], used});
    used += round_up(bytes, arena_alignment);
  }
  if (rank.plan.inbox == not_placed) return;

  // Copying floats keeps any bits, and both places are padded past the last one.
  std::vector<Command> copies;
  for (const Upload& upload : uploads_) {
    const kernels::CopyColumns copy{
        .x = rank.floats(rank.plan.inbox + upload.in_inbox),
        .y = rank.floats(rank.plan.lanes[0].activations + upload.in_activations)};
    copies.emplace_back(map_command(copy, 1, ceil_div(upload.bytes, sizeof(float)))).label =
        "the input";
  }
  unpack_ = &rank.engine.prepare(copies);
  rank.engine.rehearse(0, *unpack_);
}

void Feeder::feed(int lane, const MicroBatch& batch, const kernels::SlotInfo& info) const {
  Engine& engine = rank_.engine;
  for (const Upload& upload : uploads_) {
    const void* source = &info;
    if (upload.field.name != step_info_feed) {
      require_field(batch.buffer->fields(), upload.field);
      source = batch.buffer->find(upload.field.name, batch.first);
    }
    if (unpack_ == nullptr) {
      engine.upload(lane, rank_.bytes(rank_.plan.lanes[lane].activations + upload.in_activations),
                    source, upload.bytes);
    } else {
      engine.upload(upload_stream, rank_.bytes(rank_.plan.inbox + upload.in_inbox), source,
                    upload.bytes);
    }
  }
  if (unpack_ == nullptr) return;
  engine.order(upload_stream, lane);
  engine.enqueue(lane, *unpack_);
  engine.order(lane, upload_stream);  // Only then is the inbox free again.
}

}  // namespace convoy
