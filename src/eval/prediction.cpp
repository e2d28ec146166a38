#include "convoy/eval/prediction.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "convoy/data/read_ahead.h"
#include "scorers.h"
#include "target_scores.h"
#include "window_pass.h"

namespace convoy {
namespace {

/// A predictor's scorers give means, and keep nothing.
Prediction prediction_in(const InferenceSlot& slot, int64_t sample, const Scorers& scorers) {
  if (*slot.rows.find<int32_t>(field::label, sample) < 0) return {};
  Prediction prediction{.values = slot.output(output::prediction, sample)};
  prediction.is_finite =
      std::ranges::all_of(prediction.values, [](float value) { return std::isfinite(value); });
  for (const auto& scorer : scorers) {
    std::vector<double> sums(scorer->sum_count);
    scorer->add(slot, sample, sums, {});
    append(prediction.metrics, scorer->finish(sums, {}, 1));
  }
  return prediction;
}

std::vector<double> softmax(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  auto shares = transformed(logits, [&](float logit) { return std::exp(logit - largest); });
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

}  // namespace

void predict(const Rank& rank, Dataset& inputs, const std::function<void(const Prediction&)>& use) {
  const Scorers scorers = scorers_of(rank.graph);
  const int64_t size = rank.graph.micro_batch;
  const int64_t lanes = std::ssize(rank.plan.lanes);
  Inference inference(rank, rank.graph.eval, rank.plan.eval, lanes, inputs.info().fields());
  ReadAhead ahead(inputs, inputs.info().fields(), one_run({0, inputs.info().rows}));
  for (int64_t first = 0; first < inputs.info().rows; first += lanes * size) {
    const int64_t rows = std::min(lanes * size, inputs.info().rows - first);
    for (int64_t lane = 0; lane * size < rows; ++lane) {
      const Range part{first + lane * size, first + std::min((lane + 1) * size, rows)};
      inference.slots()[lane].read(ahead, part);
    }
    inference.run(ceil_div(rows, size));
    for (int64_t i = 0; i < rows; ++i) {
      Prediction prediction = prediction_in(inference.slots()[i / size], i % size, scorers);
      prediction.row = first + i;
      use(prediction);
    }
  }
}

void predict_cases(const Rank& rank, Dataset& windows, const PredictionForm& form,
                   const WindowOptions& options, const std::function<void(Prediction)>& use) {
  const WindowLayout& layout = *windows.windows();
  const auto hand_on = [&](const StitchedCase& answer, const InferenceSlot&, int64_t) {
    use({.row = answer.index,
         .values = answer.values,
         .classes = answer.classes,
         .extents = shape_of(answer.extents, layout.cases().format().axes),
         .is_finite = answer.is_finite});
  };
  const WindowPass pass{.stitched = output::prediction,
                        .output = {form.shape.back(), form.kind == PredictionKind::mask},
                        .threads = options.threads,
                        .progress = options.progress,
                        .on_case = hand_on};
  Inference inference(rank, rank.graph.eval, rank.plan.eval, std::ssize(rank.plan.lanes));
  pass.run(rank, inference, windows, {layout, options.shares_cases ? rank.ranks.size() : 1});
}

PredictionForm::PredictionForm(Kind its_kind, const Graph& graph,
                               std::vector<std::string> class_names)
    : kind(its_kind),
      shape(graph.eval.output_type(output::prediction)->shape),
      has_unit_range(graph.scoring.white > 0) {
  shape.erase(shape.begin());
  if (kind == Kind::values && std::ssize(class_names) == shape.back()) {
    target_names = shown_target_names(class_names, shape.back());
  }
  if (kind == Kind::values && has_positions()) kind = Kind::map;

  if (kind == Kind::picture) {
    for (const auto& scorer : scorers_of(graph)) append(metric_names, scorer->names);
  } else if (kind == Kind::map) {
    metric_names = {"mean"};
  } else if (kind == Kind::values) {
    metric_names = shown_target_names(target_names, shape.back());
  } else {
    metric_names = std::move(class_names);
    while (std::ssize(metric_names) < shape.back())
      metric_names.push_back(fmt::to_string(metric_names.size()));
    metric_names.resize(shape.back());
  }
}

void PredictionForm::take_extents_from(const WindowLayout& windows) {
  const Extents first = windows.origin_of(0).extents;
  const size_t axes = windows.cases().format().axes;
  if (Shape(shape.begin(), shape.end() - 1) != shape_of(windows.window(), axes)) {
    throw InputError(
        "the network ends in {}, but it must give a result for each of a window's {} positions",
        format_shape(shape), format_shape(shape_of(windows.window(), axes)));
  }
  std::ranges::copy(shape_of(first, axes), shape.begin());
  for (int64_t index = 1; index < windows.cases().count(); ++index) {
    extents_differ = extents_differ || windows.origin_of(index).extents != first;
  }
}

Shape PredictionForm::answer_shape(const Prediction& prediction) const {
  Shape own = shape;
  std::ranges::copy(prediction.extents, own.begin());
  if (kind == Kind::mask) own.pop_back();
  return own;
}

std::vector<double> PredictionForm::metrics_of(const Prediction& prediction) const {
  const std::span<const float> values = prediction.values;
  if (prediction.is_skipped() || kind == Kind::picture) return prediction.metrics;
  if (kind == Kind::one_class) return softmax(values);
  if (kind == Kind::map) {
    return {std::accumulate(values.begin(), values.end(), 0.0) /
            static_cast<double>(values.size())};
  }
  if (kind == Kind::mask) {
    std::vector<int64_t> counts(metric_names.size());
    for (const uint16_t label : prediction.classes) ++counts[label];
    return transformed(counts, [&](int64_t count) {
      return static_cast<double>(count) / static_cast<double>(prediction.classes.size());
    });
  }
  std::vector<double> result(values.begin(), values.end());
  if (kind == Kind::any_classes) {
    for (double& value : result) value = 1 / (1 + std::exp(-value));
  }
  return result;
}

std::vector<int32_t> best_classes(const Prediction& prediction, int64_t count) {
  const std::vector<double>& metrics = prediction.metrics;
  std::vector<int32_t> places(metrics.size());
  std::iota(places.begin(), places.end(), 0);
  const auto end = places.begin() + std::min(count, std::ssize(places));
  std::partial_sort(places.begin(), end, places.end(), [&](int32_t a, int32_t b) {
    return std::pair(metrics[b], a) < std::pair(metrics[a], b);
  });
  places.erase(end, places.end());
  return places;
}

}  // namespace convoy
