#include "convoy/graph/views.h"

#include <algorithm>

#include "convoy/base/lists.h"
#include "convoy/device/device_model.h"

namespace convoy {

std::optional<int64_t> shared_view_offset(const Program& program, const Node& node) {
  const std::optional<int64_t> start = node.op->traits().view_start;
  if (!start) return std::nullopt;
  const Value& whole = program.values()[node.inputs[0]];
  const Value& view = program.values()[node.outputs[0]];
  const int64_t size = size_of(whole.type.dtype);

  // Libraries choose their algorithms by alignment, so a view must be aligned as a copy would be.
  if ((whole.first + *start) * size % arena_alignment != 0) return std::nullopt;
  // A view keeps all of its input alive, which is not worth it for a small part.
  constexpr int64_t most_parts = 4;
  if (view.type.bytes() < whole.type.bytes() / most_parts) return std::nullopt;
  // A contribution has its place among the sums, which are exchanged while the program goes on.
  const auto is_either = [&](const Contribution& contribution) {
    return contribution.value == node.inputs[0] || contribution.value == node.outputs[0];
  };
  if (std::ranges::any_of(program.contributions(), is_either)) return std::nullopt;
  // Carries overwrite their feeds before the results are read.
  if (!program.carries().empty() && is_among(node.outputs[0], program.results()))
    return std::nullopt;
  return *start * size;
}

bool updates_variable(const Program& program, const Node& node) {
  return node.op->traits().updates_variable &&
         program.values()[node.inputs[0]].source == Value::Source::variable;
}

}  // namespace convoy
