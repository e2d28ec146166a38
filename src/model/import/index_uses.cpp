#include "index_uses.h"

#include <algorithm>
#include <set>

#include "convoy/base/text.h"

namespace convoy {
namespace {

const pt2::Argument* input_named(const pt2::Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.inputs, name, &pt2::NamedArgument::name);
  return found != node.inputs.end() ? &found->value : nullptr;
}

bool takes_as(const pt2::Node& node, std::string_view name, const std::set<std::string>& values) {
  const pt2::Argument* input = input_named(node, name);
  return input != nullptr && input->kind == pt2::Argument::Kind::value &&
         values.contains(input->text);
}

/// Nothing where the node indexes by none of the `values`, or where the limit is not fixed.
std::optional<IndexRange> range_asked_by(const pt2::Graph& graph, const pt2::Node& node,
                                         const std::set<std::string>& values) {
  const auto integer = [&](std::string_view name, int64_t fallback) {
    const pt2::Argument* input = input_named(node, name);
    return input != nullptr && input->kind == pt2::Argument::Kind::integer ? input->integer
                                                                           : fallback;
  };
  const auto extent = [&](std::string_view name, size_t axis) -> int64_t {
    const pt2::Argument* input = input_named(node, name);
    if (input == nullptr || !graph.tensors.contains(input->text)) return 0;
    const pt2::TensorMeta& meta = graph.tensors.at(input->text);
    return axis < meta.shape.size() && !meta.is_symbolic[axis] ? meta.shape[axis] : 0;
  };
  IndexRange range;
  if (node.op == "embedding" && takes_as(node, "indices", values)) {
    range.count = extent("weight", 0);
  } else if (node.op == "one_hot" && takes_as(node, "self", values)) {
    range.count = integer("num_classes", 0);
  } else if (is_among(node.op, {"cross_entropy_loss", "nll_loss", "nll_loss_nd"}) &&
             takes_as(node, "target", values)) {
    range = {extent("self", 1), integer("ignore_index", usual_ignored_class)};
  }
  return range.count > 0 ? std::optional(range) : std::nullopt;
}

bool keeps_integers(const pt2::Graph& graph, const pt2::Node& node) {
  if (!is_among(node.op, {"view", "reshape", "flatten", "squeeze", "unsqueeze", "permute", "t",
                          "transpose", "contiguous", "clone", "to", "_to_copy", "detach"})) {
    return false;
  }
  const auto result = graph.tensors.find(node.outputs.empty() ? "" : node.outputs[0].text);
  return result != graph.tensors.end() && result->second.scalar == pt2::Scalar::integer;
}

}  // namespace

std::optional<IndexRange> index_range_of(const pt2::Graph& graph, const std::string& value) {
  if (graph.tensors.at(value).scalar != pt2::Scalar::integer) return std::nullopt;
  std::set<std::string> values{value};
  std::optional<IndexRange> all;
  for (const pt2::Node& node : graph.nodes) {
    const bool is_subject = takes_as(node, "self", values);
    if (is_subject && node.op.ends_with('_')) break;  // From here on they may be other numbers.
    if (is_subject && keeps_integers(graph, node)) values.insert(node.outputs[0].text);
    const std::optional<IndexRange> own = range_asked_by(graph, node, values);
    if (!own) continue;
    if (!all) all = own;
    all->count = std::min(all->count, own->count);
    if (all->ignored != own->ignored) all->ignored.reset();
  }
  return all;
}

}  // namespace convoy
