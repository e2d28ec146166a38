#include "convoy/eval/prediction.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "convoy/data/read_ahead.h"
#include "scorers.h"
#include "target_scores.h"

namespace convoy {
namespace {

/// A predictor's scorers give means, and keep nothing.
Prediction prediction_in(const InferenceSlot& slot, int64_t sample, const Scorers& scorers) {
  if (*slot.rows.find<int32_t>(field::label, sample) < 0) return {};
  Prediction prediction{.values = slot.output(output::prediction, sample)};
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

std::vector<int32_t> PredictionForm::classes_in(std::span<const float> logits) const {
  std::vector<int32_t> classes;
  for (auto first = logits.begin(); first != logits.end(); first += shape.back()) {
    classes.push_back(static_cast<int32_t>(std::max_element(first, first + shape.back()) - first));
  }
  return classes;
}

std::vector<double> PredictionForm::metrics_of(const Prediction& prediction) const {
  const std::span<const float> values = prediction.values;
  if (values.empty() || kind == Kind::picture) return prediction.metrics;
  if (kind == Kind::one_class) return softmax(values);
  if (kind == Kind::map) {
    return {std::accumulate(values.begin(), values.end(), 0.0) /
            static_cast<double>(values.size())};
  }
  if (kind == Kind::mask) {
    const std::vector<int32_t> classes = classes_in(values);
    std::vector<double> shares(metric_names.size());
    for (const int32_t label : classes) ++shares[label];
    for (double& share : shares) share /= static_cast<double>(classes.size());
    return shares;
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
