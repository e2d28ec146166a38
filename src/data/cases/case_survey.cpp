#include "convoy/data/case_survey.h"

#include <algorithm>
#include <cmath>

#include "summary.h"

namespace convoy {
namespace {

/// Interpolates between the two nearest of the `sorted` values, as NumPy's percentile() does.
double quantile_of(std::span<const float> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(double{sorted[below]}, double{sorted[std::min(below + 1, sorted.size() - 1)]},
                   place - static_cast<double>(below));
}

void survey_foreground(std::vector<float> values, ChannelSurvey& survey) {
  std::ranges::sort(values);
  survey.foreground_low = quantile_of(values, 0.005);
  survey.foreground_high = quantile_of(values, 0.995);
  for (float& value : values) {
    value = static_cast<float>(
        std::clamp<double>(value, survey.foreground_low, survey.foreground_high));
  }
  ChannelSums sums(1, DType::f32);
  sums.add(std::as_bytes(std::span(values)).data(), std::ssize(values));
  survey.foreground = sums.statistics()[0];
}

}  // namespace

CaseSurvey survey_cases(StoredCases& cases) {
  const int64_t channels = cases.format().channels;
  const std::vector<float> sample = cases.foreground_values();
  CaseSurvey survey{.class_positions = cases.class_positions()};
  for (int64_t channel = 0; channel < channels; ++channel) {
    PooledStatistics pooled;
    for (int64_t index = 0; index < cases.count(); ++index) {
      pooled.add(cases.statistics(index)[channel], positions_in(cases.at(index).extents));
    }
    const ChannelStatistics all = pooled.statistics();
    // Where no mask has any foreground, all values stand in for it.
    survey.channels.push_back({all.lowest, all.highest, all.lowest, all.highest, all});
    std::vector<float> values;
    for (int64_t i = channel; i < std::ssize(sample); i += channels) values.push_back(sample[i]);
    if (!values.empty()) survey_foreground(std::move(values), survey.channels.back());
  }
  return survey;
}

Tree pooled_statistics(Cases& cases) {
  const double white = white_of(cases.format().pixel_type);
  Tree means = Tree::list();
  Tree deviations = Tree::list();
  for (int64_t channel = 0; channel < cases.format().channels; ++channel) {
    PooledStatistics pooled;
    for (int64_t index = 0; index < cases.count(); ++index) {
      pooled.add(cases.statistics(index)[channel], 1);
    }
    means.push(pooled.statistics().mean / white);
    deviations.push(pooled.statistics().deviation / white);
  }
  return Tree::table({{"mean", means}, {"std", deviations}});
}

}  // namespace convoy
