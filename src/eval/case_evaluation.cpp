#include "case_evaluation.h"

#include <algorithm>

#include "convoy/exec/metrics.h"
#include "target_scores.h"

namespace convoy {
namespace {

/// The truth is read in blocks that are deep enough to use up the tiles in which it is stored.
constexpr int64_t slices_per_read = 64;

WindowOutput evaluated_output(const Graph& graph) {
  const TensorType* scores = graph.eval.output_type(output::scores);
  if (scores != nullptr) return {scores->columns(), true};
  return {graph.eval.output_type(output::values)->columns(), false};
}

Extents block_of_truth(const Extents& extents) {
  return {std::min(extents[0], slices_per_read), extents[1], extents[2]};
}

int64_t count_metric_sums(const Graph& graph, const WindowLayout& layout) {
  return checked_mul(ceil_div(layout.rows(), graph.micro_batch), std::ssize(graph.eval_metrics));
}

}  // namespace

CaseEvaluation::CaseEvaluation(const Rank& rank, Dataset& windows, Confusion& confusion,
                               const EvaluatorOptions& options)
    : rank_(rank),
      windows_(windows),
      layout_(*windows.windows()),
      confusion_(confusion),
      threads_(options.threads),
      owners_(layout_, rank.ranks.size()),
      output_(evaluated_output(rank.graph)),
      metric_sums_(count_metric_sums(rank.graph, layout_)) {
  if (output_.has_classes) {
    masks_.emplace(output_.channels, layout_.cases(), confusion);
    if (options.draws_overlays) overlays_.emplace(layout_.cases());
  } else {
    target_sums_.resize(output_.channels * sums_per_target);
    case_sums_.resize(checked_mul(layout_.cases().count(), std::ssize(target_sums_)));
  }
}

Tree CaseEvaluation::run(Inference& inference, ProgressBar* progress) {
  const std::vector<Metric>& own_metrics = rank_.graph.eval_metrics;
  const auto keep_sums = [&](int64_t micro_batch, const InferenceSlot& outputs) {
    float* sums = &metric_sums_[micro_batch * own_metrics.size()];
    for (const Metric& metric : own_metrics) *sums++ = outputs.output(metric.name, 0, 1)[0];
  };
  const auto score = masks_ ? &CaseEvaluation::score_mask : &CaseEvaluation::score_field;
  const WindowPass pass{.stitched = masks_ ? output::scores : output::values,
                        .output = output_,
                        .threads = threads_,
                        .progress = progress,
                        .on_micro_batch = keep_sums,
                        .on_case = std::bind_front(score, this)};
  pass.run(rank_, inference, windows_, owners_);
  collect();

  const auto from_first = [&](std::vector<double> values) {
    rank_.ranks.broadcast(values.data(), std::ssize(values) * int64_t{sizeof(double)});
    return values;
  };
  Tree result = means_of(own_metrics, from_first(sums_of_metrics()), layout_.rows());
  result.set("samples", layout_.cases().count());
  const std::vector<double> metrics =
      from_first(masks_ ? masks_->metrics() : target_metrics(target_sums_));
  const auto names = masks_ ? MaskScores::metric_names() : target_metric_names();
  for (size_t i = 0; i < names.size(); ++i) result.set(names[i], metrics[i]);
  return result;
}

template <class Value, class Visit>
void CaseEvaluation::read_truth(const StitchedCase& answer, const Visit& visit) const {
  Cases& cases = layout_.cases();
  Box box{.size = block_of_truth(answer.extents)};
  std::vector<Value> truth;
  for (int64_t& first = box.corner[0]; first < answer.extents[0]; first += box.size[0]) {
    box.size[0] = std::min(box.size[0], answer.extents[0] - first);
    truth.resize(positions_in(box.size) * element_count(cases.format().extra.shape));
    cases.read_extra(answer.index, box, reinterpret_cast<std::byte*>(truth.data()));
    visit(first, truth);
  }
}

/// A case that is a window has its truth among the outputs, which saves small images a read each.
void CaseEvaluation::score_mask(const StitchedCase& answer, const InferenceSlot& outputs,
                                int64_t sample) {
  MaskScores& masks = masks_.value();
  const auto add = [&](int64_t first_slice, std::span<const uint16_t> mask) {
    const int64_t first = first_slice * answer.extents[1] * answer.extents[2];
    masks.add(mask, answer.classes.subspan(first, mask.size()));
    if (overlays_) overlays_->consider(answer, first_slice, mask);
  };
  if (layout_.is_whole_window(answer.index)) {
    add(0, transformed(outputs.output<int32_t>(output::truth, sample),
                       [](int32_t label) { return static_cast<uint16_t>(label + 1); }));
  } else {
    read_truth<uint16_t>(answer, add);
  }
  masks.end_case(answer.index);
  if (overlays_) overlays_->end_case(answer);
}

void CaseEvaluation::score_field(const StitchedCase& answer, const InferenceSlot& outputs,
                                 int64_t sample) {
  const size_t width = target_sums_.size();
  const auto add = [&](int64_t first_slice, std::span<const float> targets) {
    const int64_t first = first_slice * answer.extents[1] * answer.extents[2] * output_.channels;
    add_target_sums(answer.values.subspan(first, targets.size()), targets,
                    std::span(case_sums_).subspan(answer.index * width, width));
  };
  if (layout_.is_whole_window(answer.index)) {
    add(0, outputs.output(output::targets, sample));
  } else {
    read_truth<float>(answer, add);
  }
}

void CaseEvaluation::collect() {
  Communicator& ranks = rank_.ranks;
  const int64_t size = rank_.graph.micro_batch;
  collect_rows(ranks, metric_sums_, std::ssize(rank_.graph.eval_metrics), [&](int rank) {
    const Range rows = owners_.rows_of(rank);
    return Range{ceil_div(rows.begin, size), ceil_div(rows.end, size)};
  });
  confusion_.collect(ranks);
  if (masks_) masks_->collect(ranks, owners_);
  if (overlays_) overlays_->collect(ranks, owners_);
  const int64_t width = std::ssize(target_sums_);
  collect_rows(ranks, case_sums_, width, [&](int rank) { return owners_.cases_of(rank); });
  for (int64_t first = 0; first < std::ssize(case_sums_); first += width) {
    merge_target_sums(std::span(case_sums_).subspan(first, width), target_sums_);
  }
}

std::vector<double> CaseEvaluation::sums_of_metrics() const {
  std::vector<double> sums(rank_.graph.eval_metrics.size());
  for (size_t i = 0; i < metric_sums_.size(); ++i) sums[i % sums.size()] += metric_sums_[i];
  return sums;
}

int64_t CaseEvaluation::host_bytes(const Graph& graph, const Dataset& windows, int ranks,
                                   const EvaluatorOptions& options) {
  const WindowLayout& layout = *windows.windows();
  const Cases& cases = layout.cases();
  const WindowOutput output = evaluated_output(graph);
  Extents largest{};  // It is the largest block of a case's truth.
  for (int64_t index = 0; index < cases.count(); ++index) {
    const Extents& extents = cases.at(index).extents;
    const Extents block = layout.is_whole_window(index) ? extents : block_of_truth(extents);
    if (positions_in(block) > positions_in(largest)) largest = block;
  }
  // The truth is read beside the windows, and so takes scratch memory of its own.
  const int64_t bytes = Stitcher::host_bytes(layout, output, options.threads) +
                        checked_mul(positions_in(largest), cases.format().extra_bytes()) +
                        cases.cost_of(largest).scratch_bytes +
                        byte_count({count_metric_sums(graph, layout)}, DType::f32);
  if (!output.has_classes) {
    return bytes + element_count({cases.count(), output.channels, sums_per_target, sizeof(double)});
  }
  return bytes + MaskScores::host_bytes(output.channels, cases.count(), ranks) +
         (options.draws_overlays ? Overlays::host_bytes(cases) : 0);
}

}  // namespace convoy
