#include "sample_mixing.h"

#include <algorithm>

#include "axis_labels.h"
#include "batches.h"
#include "convoy/base/lists.h"
#include "convoy/base/text.h"

namespace convoy::aten {
namespace {

/// Ops that only move elements are left out, since modules join two views along the batch and part
/// them again.
bool combines_elements(const pt2::Node& node) {
  static const std::vector<std::string> ops = split(
      "_log_softmax _safe_softmax _softmax amax amin argmax argmin argsort bmm cumprod cumsum "
      "einsum gru linalg_norm linalg_vector_norm log_softmax logsumexp lstm matmul max mean median "
      "min mm mv nanmean nansum norm prod rnn_relu rnn_tanh scaled_dot_product_attention softmax "
      "sort std std_mean sum topk var var_mean",
      ' ');
  return is_among(plain_op(node), ops);
}

bool is_static_beside_batch(const pt2::Program& program) {
  return std::ranges::all_of(program.inputs, [&](const pt2::Port& input) {
    const std::vector<bool>& is_symbolic = program.graph.tensors.at(input.value).is_symbolic;
    const int64_t first = program.batches.size() > 1 ? 1 : 0;
    return is_symbolic.empty() ||
           std::find(is_symbolic.begin() + first, is_symbolic.end(), true) == is_symbolic.end();
  });
}

bool works_along_symbolic_axis(const FlatGraph& graph, const pt2::Node& node) {
  const std::optional<AxisLabels> labels = label_axes(graph, node);
  if (!labels) return false;
  // A product's second factor may have the samples as its columns.
  const auto& [value, axes] = labels->operands[0];
  const std::vector<bool>& is_symbolic = graph.meta(value)->is_symbolic;
  for (size_t axis = 0; axis < std::min(axes.size(), is_symbolic.size()); ++axis) {
    const bool is_kept = axes[axis] != worked_axis && is_among(axes[axis], labels->results[0]);
    if (is_symbolic[axis] && !is_kept) return true;
  }
  return false;
}

/// A plain export's norms use their running statistics in evaluation, whatever their flags say.
bool takes_batch_statistics(const pt2::Node& node, bool is_evaluation_graph) {
  if (!contains(node.op, "batch_norm")) return false;
  const pt2::Argument* trains = find_argument(node, "training");
  return find_argument(node, "running_mean") == nullptr ||
         (is_evaluation_graph && trains != nullptr && trains->integer != 0);
}

}  // namespace

std::string where_samples_mix(const pt2::Archive& archive, size_t result) {
  const bool has_both = archive.evaluation() != nullptr;
  const pt2::Program& program = has_both ? *archive.evaluation() : archive.program();
  FlatGraph graph = flatten(program);
  if (result < graph.outputs.size()) graph.outputs = {graph.outputs[result]};
  drop_dead_steps(graph, program);
  const bool shows_samples = is_static_beside_batch(program);
  // In a batch of one, any axis of extent 1 might be the samples'.
  if (shows_samples && program.batches.size() == 1 && program.batches.begin > 1) {
    mark_sample_axes(graph, program);
  }
  for (const Step& step : graph.steps) {
    const pt2::Node& node = step.node;
    if (takes_batch_statistics(node, has_both) ||
        (shows_samples && combines_elements(node) && works_along_symbolic_axis(graph, node))) {
      return describe(node);
    }
  }
  return "";
}

}  // namespace convoy::aten
