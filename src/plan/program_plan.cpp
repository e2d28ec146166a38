#include "convoy/plan/program_plan.h"

#include <algorithm>

#include "convoy/base/hash.h"
#include "convoy/base/lists.h"
#include "convoy/graph/views.h"

namespace convoy {
namespace {

/// Memory for a workspace, or for values that are written one over the other and their views.
struct Buffer {
  int64_t bytes = 0;
  Range life;                     ///< In nodes.
  std::vector<int64_t*> offsets;  ///< They count from its start until it has been placed.
};

/// Each value's life. Feeds are uploaded before the first node, and results outlive the last.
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
  for (const ValueId result : program.results()) lives[result].end = time + 1;
  return lives;
}

/// The buffers of one of a program's two areas.
class BufferList {
 public:
  BufferList(const Program& program, const DeviceModel& device, bool on_host, ProgramPlan& plan)
      : program_(program), plan_(plan), lives_(lives_of(program)), owners_(lives_.size(), none) {
    std::vector<bool> is_inside;
    for (const Value& value : program.values()) is_inside.push_back(value.on_host == on_host);
    for (const Contribution& contribution : program.written_to_sums()) {
      is_inside[contribution.value] = false;
    }
    for (const Feed& feed : program.feeds()) {
      if (is_inside[feed.value]) add(feed.value, none);
    }
    for (int64_t time = 0; time < std::ssize(program.nodes()); ++time) {
      const Node& node = program.nodes()[time];
      for (const ValueId id : node.outputs) {
        if (!is_inside[id] || (id == node.outputs[0] && updates_variable(program, node))) continue;
        if (const auto offset = shared_view_offset(program, node)) {
          add_view(id, node.inputs[0], *offset);
        } else {
          add(id, id == node.outputs[0] ? find_spent_input(node, time) : none);
        }
      }
      if (program.runs_on_host(node) != on_host) continue;
      const int64_t bytes = cost_of(program, node, device).workspace_bytes;
      if (bytes == 0) continue;
      plan.workspace_offsets[time] = 0;
      buffers.push_back({bytes, {time, time + 1}, {&plan.workspace_offsets[time]}});
      unshared_bytes = checked_add(unshared_bytes, bytes);
    }
  }

  std::vector<Buffer> buffers;
  int64_t unshared_bytes = 0;

 private:
  static constexpr int64_t none = -1;

  int64_t find_spent_input(const Node& node, int64_t time) const {
    const std::vector<size_t> overwrites = node.op->traits().overwrites;
    const int64_t bytes = program_.type(node.outputs[0]).bytes();
    for (const size_t i : overwrites) {
      const int64_t owner = i < node.inputs.size() ? owners_[node.inputs[i]] : none;
      if (owner == none || buffers[owner].life.end != time + 1) continue;
      // Each input in that buffer must line up with the output, and allow being overwritten.
      bool is_spent = buffers[owner].bytes == round_up(bytes, arena_alignment);
      for (size_t k = 0; k < node.inputs.size(); ++k) {
        if (owners_[node.inputs[k]] != owner) continue;
        is_spent &= is_among(k, overwrites) && program_.type(node.inputs[k]).bytes() == bytes;
      }
      if (is_spent) return owner;
    }
    return none;
  }

  void add(ValueId id, int64_t owner) {
    const int64_t bytes = round_up(program_.type(id).bytes(), arena_alignment);
    unshared_bytes = checked_add(unshared_bytes, bytes);
    if (owner == none) {
      owner = std::ssize(buffers);
      buffers.push_back({bytes, lives_[id]});
    }
    place(id, owner, 0);
  }

  void add_view(ValueId id, ValueId whole, int64_t offset) {
    const bool is_of_variable = owners_[whole] == none;
    if (!is_of_variable) place(id, owners_[whole], plan_.value_offsets[whole] + offset);
  }

  void place(ValueId id, int64_t owner, int64_t offset) {
    Buffer& buffer = buffers[owner];
    buffer.life.end = std::max(buffer.life.end, lives_[id].end);
    buffer.offsets.push_back(&plan_.value_offsets[id]);
    plan_.value_offsets[id] = offset;
    owners_[id] = owner;
  }

  const Program& program_;
  ProgramPlan& plan_;
  std::vector<Range> lives_;
  std::vector<int64_t> owners_;  // per value, its buffer
};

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

struct Packing {
  std::vector<int64_t> offsets;  ///< Per buffer.
  int64_t bytes = 0;
};

/// Placed buffers by offset: all of them, and those alive in each period of the program. Most
/// buffers live within one period, and need look at no others.
class PlacedBuffers {
 public:
  explicit PlacedBuffers(int64_t end_of_time) : periods_(end_of_time / period + 1) {}

  int64_t lowest_free_offset(const Buffer& buffer) const {
    const int64_t first = buffer.life.begin / period;
    int64_t offset = 0;
    for (const Placed& other : first == (buffer.life.end - 1) / period ? periods_[first] : all_) {
      if (other.life.end <= buffer.life.begin || buffer.life.end <= other.life.begin) continue;
      if (other.bytes.begin - offset >= buffer.bytes) break;
      offset = std::max(offset, other.bytes.end);
    }
    return offset;
  }

  void add(Range life, Range bytes) {
    const auto insert = [&](std::vector<Placed>& list) {
      const auto start = [](const Placed& other) { return other.bytes.begin; };
      list.insert(std::ranges::upper_bound(list, bytes.begin, {}, start), {life, bytes});
    };
    insert(all_);
    for (int64_t i = life.begin / period; i <= (life.end - 1) / period; ++i) insert(periods_[i]);
  }

 private:
  static constexpr int64_t period = 256;  // nodes

  struct Placed {
    Range life;
    Range bytes;
  };

  std::vector<Placed> all_;
  std::vector<std::vector<Placed>> periods_;
};

Packing pack_in_order(const std::vector<Buffer>& buffers, const std::vector<size_t>& order) {
  int64_t end_of_time = 0;
  for (const Buffer& buffer : buffers) end_of_time = std::max(end_of_time, buffer.life.end);
  PlacedBuffers placed(end_of_time);
  Packing packing{std::vector<int64_t>(buffers.size())};
  for (const size_t index : order) {
    const Buffer& buffer = buffers[index];
    const int64_t offset = placed.lowest_free_offset(buffer);
    placed.add(buffer.life, {offset, checked_add(offset, buffer.bytes)});
    packing.offsets[index] = offset;
    packing.bytes = std::max(packing.bytes, offset + buffer.bytes);
  }
  return packing;
}

/// Largest first is usually tight. Where it is not, the buffers that stick out move up in the
/// order, so that others must make room for them.
Packing pack(const std::vector<Buffer>& buffers, int64_t peak) {
  constexpr int64_t most_comparisons = 10'000'000;
  const int64_t count = std::ssize(buffers);
  const int64_t rounds = std::clamp<int64_t>(most_comparisons / (count * count + 1), 1, 400);
  std::vector<double> urgency;
  std::vector<size_t> order;
  for (const Buffer& buffer : buffers) {
    order.push_back(urgency.size());
    urgency.push_back(static_cast<double>(buffer.bytes));
  }
  Packing best{.bytes = INT64_MAX};
  for (int64_t round = 0; round < rounds && best.bytes > peak + peak / 100; ++round) {
    std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return urgency[index]; });
    Packing packing = pack_in_order(buffers, order);
    for (int64_t i = 0; i < count; ++i) {
      if (packing.offsets[i] + buffers[i].bytes <= peak) continue;
      // Uneven raises keep the order from going round in circles.
      urgency[i] *= 1.25 + static_cast<double>(hash64(round, i) % 1024) / 512;
    }
    if (packing.bytes < best.bytes) best = std::move(packing);
  }
  return best;
}

}  // namespace

ProgramPlan plan_program(const Program& program, const DeviceModel& device) {
  ProgramPlan plan;
  plan.value_offsets.assign(program.values().size(), not_placed);
  plan.workspace_offsets.assign(program.nodes().size(), not_placed);
  for (const bool on_host : {false, true}) {
    const BufferList list(program, device, on_host, plan);
    const int64_t peak = peak_live_bytes(list.buffers, program.nodes().size());
    const Packing packing = pack(list.buffers, peak);
    for (size_t i = 0; i < list.buffers.size(); ++i) {
      for (int64_t* offset : list.buffers[i].offsets) *offset += packing.offsets[i];
    }
    (on_host ? plan.host_bytes : plan.bytes) = packing.bytes;
    if (on_host) continue;
    plan.peak_live_bytes = peak;
    plan.unshared_bytes = list.unshared_bytes;
  }
  return plan;
}

}  // namespace convoy
