// The gradient of a tensor that was split, as a packed q, k and v is, joins its parts' gradients.
// Differentiation pads each of them with zeros and adds them up, which is quadratic in the parts.
#include <algorithm>
#include <map>

#include "axes.h"
#include "convoy/base/lists.h"
#include "fusion.h"

namespace convoy::ops {
namespace {

/// A sum of tensors that are padded along one axis.
struct PaddedSum {
  struct Part {
    Range place;
    ValueId value;
  };

  size_t axis = 0;
  std::vector<Part> parts;
  int64_t covered = 0;        ///< The total of the parts' extents.
  std::vector<size_t> nodes;  ///< Those that compute it.

  void take(const PaddedSum& other) {
    append(parts, other.parts);
    append(nodes, other.nodes);
    covered += other.covered;
  }

  /// Sorts the parts, and tells whether they then fill the axis without overlapping.
  bool sort_into(int64_t extent) {
    if (covered != extent) return false;
    std::ranges::sort(parts, {}, [](const Part& part) { return part.place.begin; });
    const auto differ = [](const Part& a, const Part& b) { return a.place.end != b.place.begin; };
    return std::ranges::adjacent_find(parts, differ) == parts.end();
  }
};

}  // namespace

void join_padded_gradients(Program& program) {
  const std::vector<int> readers = count_readers(program);
  std::vector<Node> nodes = program.take_nodes();
  std::vector<bool> is_dropped(nodes.size());
  std::map<ValueId, PaddedSum> sums;  // of the values that have one reader
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = nodes[i];
    if (!node.is_backward) continue;
    const TensorType& y = program.type(node.outputs[0]);
    const auto is_term = [&](ValueId x) { return sums.contains(x) && program.type(x) == y; };
    PaddedSum sum;
    if (const AxisSlice* slice = padded_slice(*node.op); slice != nullptr && slice->step == 1) {
      sum = {axis_in(y.shape, slice->axis), {{slice->part, node.inputs[0]}}, slice->part.size()};
    } else if (node.op->name() == add()->name() && std::ranges::all_of(node.inputs, is_term) &&
               sums[node.inputs[0]].axis == sums[node.inputs[1]].axis) {
      sum = std::move(sums[node.inputs[0]]);
      sum.take(sums[node.inputs[1]]);
    } else {
      continue;
    }
    if (sum.parts.size() > 1 && sum.sort_into(y.shape[sum.axis])) {
      node.op = concat(static_cast<int64_t>(sum.axis));
      node.inputs = transformed(sum.parts, &PaddedSum::Part::value);
      for (const size_t earlier : sum.nodes) is_dropped[earlier] = true;
    } else if (readers[node.outputs[0]] == 1) {
      sum.nodes.push_back(i);
      sums[node.outputs[0]] = std::move(sum);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_dropped[i]) program.append(std::move(nodes[i]));
  }
}

}  // namespace convoy::ops
