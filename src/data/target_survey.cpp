#include "convoy/data/target_survey.h"

#include <algorithm>
#include <cmath>

#include "cases/summary_pass.h"
#include "visit_rows.h"

namespace convoy {
namespace {

/// `values` are [position, target].
void add_known_targets(std::span<const float> values, std::vector<TargetStatistics>& targets) {
  for (size_t i = 0; i < values.size(); ++i) targets[i % targets.size()].add_if_known(values[i]);
}

/// Runs of one length, which are spread evenly over `rows` rows with `row_bytes` of targets each.
std::vector<Range> runs_to_survey(int64_t rows, int64_t row_bytes, SurveyExtent extent) {
  constexpr int64_t sample_bytes = 32 << 20;
  constexpr int64_t most_runs = 64;
  const int64_t sampled = ceil_div(sample_bytes, std::max<int64_t>(row_bytes, 1));
  if (extent == SurveyExtent::whole || sampled >= rows) return {{0, rows}};
  std::vector<Range> runs(std::min(sampled, most_runs));
  for (int64_t i = 0; i < std::ssize(runs); ++i) {
    const int64_t first = share_of({0, rows}, std::ssize(runs), i).begin;
    runs[i] = {first, first + sampled / std::ssize(runs)};
  }
  return runs;
}

void add_targets_of_rows(Dataset& dataset, SurveyExtent extent,
                         std::vector<TargetStatistics>& targets) {
  const Field& extra = dataset.info().extra;
  const std::vector<Range> runs = runs_to_survey(dataset.info().rows, extra.bytes(), extent);
  const RowRuns run_at = [&](int64_t i) { return i < std::ssize(runs) ? runs[i] : Range(); };
  visit_rows(dataset, run_at, runs[0].size(), {extra},
             [&](int64_t /*row*/, const RowBuffer& buffer, int64_t place) {
               add_known_targets(
                   std::span(buffer.find<float>(field::targets, place), element_count(extra.shape)),
                   targets);
             });
}

void add_targets_of_case(Cases& cases, int64_t index, std::vector<TargetStatistics>& targets) {
  std::vector<float> values;
  for (const Box& slab : slabs_of(cases, index)) {
    values.resize(positions_in(slab.size) * targets.size());
    cases.read_extra(index, slab, reinterpret_cast<std::byte*>(values.data()));
    add_known_targets(values, targets);
  }
}

void add_targets_of_cases(Cases& cases, SurveyExtent extent,
                          std::vector<TargetStatistics>& targets) {
  const int64_t case_bytes = positions_in(cases.at(0).extents) * cases.format().extra_bytes();
  for (const Range run : runs_to_survey(cases.count(), case_bytes, extent)) {
    for (int64_t index = run.begin; index < run.end; ++index)
      add_targets_of_case(cases, index, targets);
  }
}

}  // namespace

void TargetStatistics::add_if_known(double value) {
  if (std::isnan(value)) return;
  add(value);
  lowest = std::min(lowest, value);
  highest = std::max(highest, value);
}

std::vector<TargetStatistics> survey_targets(Dataset& dataset, int64_t targets,
                                             SurveyExtent extent) {
  std::vector<TargetStatistics> all(targets);
  if (StoredCases* cases = dataset.cases()) {
    add_targets_of_cases(*cases, extent, all);
  } else {
    add_targets_of_rows(dataset, extent, all);
  }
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
