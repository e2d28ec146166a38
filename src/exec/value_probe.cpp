#include <algorithm>
#include <cstring>

#include "bound_program.h"
#include "convoy/base/field.h"

namespace convoy {
namespace {

/// Infinities and NaNs have all bits of the exponent set.
template <class Bits>
bool has_full_exponent(std::span<const std::byte> values, Bits exponent) {
  for (size_t at = 0; at < values.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &values[at], sizeof bits);
    if ((bits & exponent) == exponent) return true;
  }
  return false;
}

bool are_finite(std::span<const std::byte> values, DType type) {
  if (type == DType::f32) return !has_full_exponent<uint32_t>(values, 0x7f800000);
  return !has_full_exponent<uint16_t>(values, type == DType::bf16 ? 0x7f80 : 0x7c00);
}

/// For each value, whether it is made from targets, and from no weight. NaN in such a value is a
/// target that is missing.
std::vector<bool> find_target_values(const Graph& graph, const Program& program) {
  std::vector<bool> from_targets(program.values().size());
  std::vector<bool> from_weights = transformed(program.values(), [&](const Value& value) {
    return value.source == Value::Source::variable && graph.variables[value.index].is_weight();
  });
  if (program.reads(field::targets)) from_targets[program.find_feed(field::targets)] = true;
  for (const Node& node : program.nodes()) {
    const auto reads_any = [&](const std::vector<bool>& values) {
      return std::ranges::any_of(node.inputs, [&](ValueId input) { return values[input]; });
    };
    for (const ValueId output : node.outputs) {
      from_weights[output] = reads_any(from_weights);
      from_targets[output] = reads_any(from_targets) && !from_weights[output];
    }
  }
  return from_targets;
}

}  // namespace

ValueProbe::ValueProbe(const Rank& rank, const Program& program, const ProgramPlan& plan)
    : rank_(rank), program_(program), bound_(rank, program, plan, 0) {
  rank.engine.wait();
  for (int64_t i = 0; i < std::ssize(program.nodes()); ++i) {
    nodes_.push_back(bound_.prepare({i, i + 1}));
  }
}

bool ValueProbe::is_finite(ValueId id) {
  constexpr int64_t piece_bytes = 256 << 10;
  const Value& value = program_.values()[id];
  const std::byte* start = bound_.address_of(id);
  if (start == nullptr || (value.type.dtype != DType::f32 && !is_half(value.type.dtype)))
    return true;
  for (int64_t done = 0; done < value.type.bytes(); done += piece_bytes) {
    piece_.resize(std::min(piece_bytes, value.type.bytes() - done));
    rank_.memory(value.on_host).engine.download(0, piece_.data(), start + done, std::ssize(piece_));
    if (!are_finite(piece_, value.type.dtype)) return false;
  }
  return true;
}

bool ValueProbe::are_results_finite() {
  for (const Routine& node : nodes_) node.run(0);
  rank_.engine.wait();
  return std::ranges::all_of(program_.contributions(), [&](const Contribution& contribution) {
    const Variable& variable = rank_.graph.variables[contribution.variable];
    return !(variable.is_weight() || variable.name.ends_with("loss")) ||
           is_finite(contribution.value);
  });
}

std::optional<BadValue> ValueProbe::find_first_bad_value() {
  const std::vector<bool> is_target = find_target_values(rank_.graph, program_);
  const auto is_bad = [&](ValueId id) { return !is_target[id] && !is_finite(id); };
  const auto is_bad_variable = [&](ValueId id) {
    return program_.values()[id].source == Value::Source::variable && is_bad(id);
  };
  for (int64_t index = 0; index < std::ssize(nodes_); ++index) {
    const Node& node = program_.nodes()[index];
    if (std::ranges::any_of(node.inputs, is_bad_variable)) return BadValue{index, true};
    nodes_[index].run(0);
    rank_.engine.wait();
    if (std::ranges::any_of(node.outputs, is_bad)) return BadValue{index, false};
  }
  return std::nullopt;
}

}  // namespace convoy
