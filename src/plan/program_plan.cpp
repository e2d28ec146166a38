#include "convoy/plan/program_plan.h"

#include <algorithm>

namespace convoy {
namespace {

struct Buffer {
  int64_t bytes = 0;
  Range life;  ///< In nodes.
  int64_t* offset = nullptr;
};

/// Each value's life. Feeds are uploaded before the first node.
std::vector<Range> lives_of(const Program& program) {
  std::vector<Range> lives;
  for (const Value& value : program.values()) {
    const int64_t birth = value.source == Value::Source::node ? value.index : 0;
    lives.push_back({birth, birth + 1});
  }
  int64_t time = 0;
  for (const Node& node : program.nodes()) {
    ++time;
    for (const ValueId input : node.inputs) lives[input].end = time;
  }
  for (const ValueId result : program.results()) lives[result].end = std::max<int64_t>(time, 1);
  return lives;
}

std::vector<Buffer> buffers_of(const Program& program, const DeviceModel& device,
                               ProgramPlan& plan) {
  std::vector<bool> elsewhere(program.values().size());
  for (const Contribution& contribution : program.contributions()) {
    elsewhere[contribution.value] = true;
  }
  std::vector<Buffer> buffers;
  const std::vector<Range> lives = lives_of(program);
  for (size_t id = 0; id < lives.size(); ++id) {
    const Value& value = program.values()[id];
    const bool is_temporary =
        value.source == Value::Source::feed || value.source == Value::Source::node;
    if (elsewhere[id] || !is_temporary) continue;
    buffers.push_back(
        {round_up(value.type.bytes(), arena_alignment), lives[id], &plan.value_offsets[id]});
  }
  int64_t time = 0;
  for (const Node& node : program.nodes()) {
    const int64_t bytes = cost_of(program, node, device).workspace_bytes;
    if (bytes > 0) buffers.push_back({bytes, {time, time + 1}, &plan.workspace_offsets[time]});
    ++time;
  }
  return buffers;
}

/// `placed` is sorted by offset.
int64_t lowest_free_offset(const Buffer& buffer, const std::vector<const Buffer*>& placed) {
  int64_t offset = 0;
  for (const Buffer* other : placed) {
    if (other->life.end <= buffer.life.begin || buffer.life.end <= other->life.begin) continue;
    if (*other->offset - offset >= buffer.bytes) break;
    offset = std::max(offset, *other->offset + other->bytes);
  }
  return offset;
}

int64_t peak_live_bytes(const std::vector<Buffer>& buffers, size_t node_count) {
  std::vector<int64_t> change(node_count + 2);
  for (const Buffer& buffer : buffers) {
    change[buffer.life.begin] += buffer.bytes;
    change[buffer.life.end] -= buffer.bytes;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const int64_t bytes : change) {
    live += bytes;
    peak = std::max(peak, live);
  }
  return peak;
}

}  // namespace

ProgramPlan plan_program(const Program& program, const DeviceModel& device) {
  ProgramPlan plan;
  plan.value_offsets.assign(program.values().size(), not_placed);
  plan.workspace_offsets.assign(program.nodes().size(), not_placed);
  std::vector<Buffer> buffers = buffers_of(program, device, plan);
  std::stable_sort(buffers.begin(), buffers.end(),
                   [](const Buffer& a, const Buffer& b) { return a.bytes > b.bytes; });

  std::vector<const Buffer*> placed;
  const auto by_offset = [](const Buffer* a, const Buffer* b) { return *a->offset < *b->offset; };
  for (const Buffer& buffer : buffers) {
    *buffer.offset = lowest_free_offset(buffer, placed);
    plan.bytes = std::max(plan.bytes, checked_add(*buffer.offset, buffer.bytes));
    placed.insert(std::upper_bound(placed.begin(), placed.end(), &buffer, by_offset), &buffer);
  }
  plan.peak_live_bytes = peak_live_bytes(buffers, program.nodes().size());
  return plan;
}

}  // namespace convoy
