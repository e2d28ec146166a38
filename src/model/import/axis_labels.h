// For each op, the axes along which it treats all positions alike and apart from each other.
#pragma once

#include "flat_graph.h"

namespace convoy::aten {

/// A label for each axis of a tensor. As in einsum, axes with one label belong together.
using Labels = std::vector<int64_t>;
/// The op works along this axis, so it must not hold samples.
constexpr int64_t worked_axis = -1;

struct AxisLabels {
  /// The tensors whose elements the op reads, by their values' names, in the order of arguments.
  std::vector<std::pair<std::string, Labels>> operands;
  std::vector<Labels> results;
  bool broadcasts = false;  ///< Whether an operand may have 1 on a labelled axis.
  bool averages = false;    ///< Whether it gives the mean over all labelled axes.
};

/// Returns nothing for an op of which that is not known, and for one that only reshapes.
std::optional<AxisLabels> label_axes(const FlatGraph& graph, const pt2::Node& node);

/// Whether the op gives its first argument's elements in their order, and in another shape.
bool only_reshapes(const pt2::Node& node);

/// Whether the op makes a tensor of the shape in its argument `size`, and reads no elements.
bool is_sized_factory(const pt2::Node& node);

}  // namespace convoy::aten
