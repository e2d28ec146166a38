#include "convoy/data/target_survey.h"

#include <algorithm>
#include <cmath>

#include "visit_rows.h"

namespace convoy {

std::vector<TargetStatistics> survey_targets(Dataset& dataset, int64_t targets,
                                             SurveyExtent extent) {
  constexpr int64_t sample_bytes = 32 << 20;
  constexpr int64_t most_sampled_runs = 64;
  const DatasetInfo& info = dataset.info();
  const int64_t rows = extent == SurveyExtent::whole
                           ? info.rows
                           : std::min(info.rows, ceil_div(sample_bytes, info.extra.bytes()));
  const int64_t run_count = rows == info.rows ? 1 : std::min(rows, most_sampled_runs);
  const int64_t run_rows = rows / run_count;
  const RowRuns runs = [&](int64_t index) {
    if (index >= run_count) return Range();
    const int64_t first = share_of({0, info.rows}, run_count, index).begin;
    return Range{first, first + run_rows};
  };

  std::vector<TargetStatistics> all(targets);
  const int64_t width = element_count(info.extra.shape);
  const auto take_in = [&](int64_t /*row*/, const RowBuffer& buffer, int64_t place) {
    const auto* values = buffer.find<float>(field::targets, place);
    for (int64_t i = 0; i < width; ++i) {
      if (std::isnan(values[i])) continue;
      TargetStatistics& own = all[i % targets];
      own.add(values[i]);
      own.lowest = std::min<double>(own.lowest, values[i]);
      own.highest = std::max<double>(own.highest, values[i]);
    }
  };
  visit_rows(dataset, runs, run_rows, {info.extra}, take_in);
  return all;
}

std::vector<float> target_scaling_of(const std::vector<TargetStatistics>& targets) {
  std::vector<float> scaling(2 * targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    scaling[i] = static_cast<float>(targets[i].mean);
    // Some engines take denormal numbers for 0.
    const auto deviation = static_cast<float>(targets[i].deviation());
    scaling[targets.size() + i] = std::isnormal(deviation) ? deviation : 0;
  }
  return scaling;
}

}  // namespace convoy
