#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/plan/rewrites.h"
#include "steps.h"

namespace convoy {
namespace {

/// Rounding a gap of so many floats costs less than another launch.
constexpr int64_t most_gap_floats = 4 * chunk_floats;

/// Libraries choose algorithms by their operands' alignment, so a weight in the copy is aligned as
/// any buffer is. Only weights with the same remainder can then share a run.
int64_t misalignment_of(const RoundedRun& run) {
  return run.floats.begin * size_of(run.type) % arena_alignment;
}

bool can_keep_rounded(const Value& value, const Graph& graph) {
  return value.source == Value::Source::variable && !value.on_host &&
         graph.variables[value.index].role != Variable::Role::average;
}

}  // namespace

void keep_rounded_weights(Graph& graph) {
  for (Program* program : graph.programs()) {
    for (Node& node : program->take_nodes()) {
      if (!node.op->traits().is_rounding ||
          !can_keep_rounded(program->value(node.inputs[0]), graph)) {
        program->append(std::move(node));
        continue;
      }
      Value& result = program->value(node.outputs[0]);
      const DType half_type = result.type.dtype;
      result = program->value(node.inputs[0]);
      result.type.dtype = half_type;
    }
  }
}

Range floats_read(const Value& value, const FlatLayout& flat) {
  if (value.source != Value::Source::variable || flat.variables[value.index].empty()) return {};
  const int64_t first = flat.variables[value.index].begin + value.first;
  return {first, first + value.type.elements()};
}

void add_rounded_weights(Plan& plan, const Graph& graph) {
  std::vector<RoundedRun> reads;
  for (const Program* program : graph.programs()) {
    for (const Value& value : program->values()) {
      const Range floats = floats_read(value, plan.flat);
      if (!floats.empty() && is_half(value.type.dtype)) reads.push_back({floats, value.type.dtype});
    }
  }
  std::ranges::sort(reads, {}, [](const RoundedRun& read) {
    return std::pair(misalignment_of(read), read.floats.begin);
  });
  for (const RoundedRun& read : reads) {
    RoundedRun* last = plan.rounded.empty() ? nullptr : &plan.rounded.back();
    if (last != nullptr && misalignment_of(*last) == misalignment_of(read) &&
        read.floats.begin <= last->floats.end + most_gap_floats) {
      last->floats.end = std::max(last->floats.end, read.floats.end);
    } else {
      plan.rounded.push_back(read);
    }
  }
  for (RoundedRun& run : plan.rounded) {
    run.offset = plan.add_region("rounded weights", byte_count({run.floats.size()}, run.type));
  }
}

int64_t Plan::offset_of_variable(const Value& value) const {
  if (const Range half = flat.half_variables[value.index]; !half.empty()) {
    return variables + byte_count({half.begin}, DType::f32) +
           byte_count({value.first}, value.type.dtype);
  }
  const Range floats = floats_read(value, flat);
  if (!is_half(value.type.dtype)) return variables + byte_count({floats.begin}, DType::f32);
  const auto run = std::ranges::find_if(rounded, [&](const RoundedRun& other) {
    return other.type == value.type.dtype && intersect(other.floats, floats) == floats &&
           other.offset_of(floats.begin) % arena_alignment == 0;
  });
  ensure(run != rounded.end(), "a weight that is read in 16 bits has an aligned copy");
  return run->offset_of(floats.begin);
}

}  // namespace convoy
