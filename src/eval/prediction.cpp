#include "convoy/eval/prediction.h"

#include <algorithm>

#include "scorers.h"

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

}  // namespace

void predict(const Rank& rank, Dataset& inputs, const std::function<void(const Prediction&)>& use) {
  const Scorers scorers = scorers_of(rank.graph);
  const int64_t size = rank.graph.micro_batch;
  const int64_t lanes = std::ssize(rank.plan.lanes);
  Inference inference(rank, rank.graph.eval, rank.plan.eval, lanes, inputs.info().fields());
  for (int64_t first = 0; first < inputs.info().rows; first += lanes * size) {
    const int64_t rows = std::min(lanes * size, inputs.info().rows - first);
    for (int64_t lane = 0; lane * size < rows; ++lane) {
      const Range part{first + lane * size, first + std::min((lane + 1) * size, rows)};
      inference.slots()[lane].read(inputs, part);
    }
    inference.run(ceil_div(rows, size));
    for (int64_t i = 0; i < rows; ++i) {
      Prediction prediction = prediction_in(inference.slots()[i / size], i % size, scorers);
      prediction.row = first + i;
      use(prediction);
    }
  }
}

}  // namespace convoy
