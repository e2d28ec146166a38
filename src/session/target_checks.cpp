// What a new run makes of its training data's targets.
#include <algorithm>
#include <cmath>

#include "convoy/base/log.h"
#include "convoy/data/target_survey.h"
#include "convoy/graph/target_scaling.h"
#include "convoy/session/model_inputs.h"
#include "convoy/session/sources.h"
#include "convoy/weights/weight_file.h"
#include "run_checks.h"

namespace convoy {
namespace {

/// The number of targets, of a field's channels, or of labels.
int64_t count_own_targets(const Graph& graph) {
  const TensorType* values = graph.eval.output_type(output::values);
  return (values != nullptr ? values : graph.eval.output_type(output::scores))->columns();
}

std::vector<std::string> names_of_targets(const Workload& workload) {
  return inputs_of(workload.job().data.train, *workload.data().train).like.classes;
}

/// "the target 'age'", or "target 2".
std::string target_phrase(const Workload& workload, int64_t index) {
  const std::vector<std::string> names = names_of_targets(workload);
  return index < std::ssize(names) ? fmt::format("the target '{}'", names[index])
                                   : fmt::format("target {}", index);
}

bool is_never_known(const TargetStatistics& target) {
  return target.count == 0;
}

/// A few outliers, or the few peaks of a map that is mostly 0, can be learned from even where the
/// deviation is small.
double learnable_spread(const TargetStatistics& target) {
  return std::max(target.deviation(), (target.highest - target.lowest) / 10);
}

/// A network starts with outputs near 0 and moves them in small steps. It neither gets far, nor
/// resolves much finer than its steps. docs/job-reference.md states these limits.
bool is_far_from_unit_scale(const TargetStatistics& target) {
  const double offset = std::abs(target.mean);
  if (offset > 100 || target.deviation() > 100) return true;
  if (target.squares == 0) return false;
  return learnable_spread(target) < 0.01 || (offset > 10 && offset > 20 * target.deviation());
}

/// Says why the targets cannot be learned in their own units. It is empty if they can.
std::string describe_bad_scale(const Workload& workload,
                               const std::vector<TargetStatistics>& targets) {
  const auto phrase = [&](auto found) { return target_phrase(workload, found - targets.begin()); };
  if (const auto far = std::ranges::find_if(targets, is_far_from_unit_scale);
      far != targets.end()) {
    return fmt::format(
        "{} has the mean {:.4g} and the deviation {:.4g}, which is too far from unit scale to be "
        "learned",
        phrase(far), far->mean, far->deviation());
  }
  const auto widest = std::ranges::max_element(targets, {}, &TargetStatistics::deviation);
  const auto drowned = std::ranges::find_if(targets, [&](const TargetStatistics& target) {
    return target.squares > 0 && widest->deviation() > 50 * learnable_spread(target);
  });
  if (drowned == targets.end()) return "";
  return fmt::format(
      "{} has the deviation {:.4g} and {} only {:.4g}, so the loss would all but ignore the second",
      phrase(widest), widest->deviation(), phrase(drowned), drowned->deviation());
}

/// Whether the target is still near unit scale in the standard units of `mean` and `deviation`.
bool suits_scaling(const TargetStatistics& target, double mean, double deviation) {
  constexpr double most = 3;
  return std::abs(target.mean - mean) <= most * deviation &&
         target.deviation() <= most * deviation && deviation <= most * target.deviation();
}

/// A head from train.init predicts in the standard units of its own training data. Where it goes on
/// with the same targets, other statistics would shift all that it has learned.
void inherit_scaling(const Workload& workload, const std::vector<TargetStatistics>& targets,
                     std::vector<float>& scaling) {
  const WeightFile weights(workload.job().train.init);
  const std::vector<float>& before = weights.target_scaling();
  if (before.size() != scaling.size()) return;
  const std::vector<std::string> names = names_of_targets(workload);
  const std::vector<std::string> old_names =
      ModelInputs::from_text(weights.header().inputs, weights.path()).like.classes;
  const size_t count = targets.size();
  int64_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    const bool is_renamed =
        i < std::min(names.size(), old_names.size()) && names[i] != old_names[i];
    if (is_renamed || !suits_scaling(targets[i], before[i], before[count + i])) continue;
    scaling[i] = before[i];
    scaling[count + i] = before[count + i];
    ++kept;
  }
  if (kept == 0) return;
  log_info("the last layer comes from train.init, and so do the mean and the deviation of {}",
           count_of(kept, "target"));
}

}  // namespace

void check_targets(const Workload& workload) {
  const JobSpec& job = workload.job();
  Dataset& train = *workload.data().train;
  if (job.task.content.kind != RowContent::Kind::targets || train.info().files.empty()) return;
  if (job.task.prediction == PredictionKind::none || !is_written(train)) return;
  const int64_t count = count_own_targets(workload.graph());
  std::vector<TargetStatistics> targets = survey_targets(train, count, SurveyExtent::sample);
  if (std::ranges::any_of(targets, is_never_known)) {
    targets = survey_targets(train, count, SurveyExtent::whole);
  }
  if (const auto found = std::ranges::find_if(targets, is_never_known); found != targets.end()) {
    throw InputError(
        "{}: {} is missing (NaN) in every row, so it cannot be learned; give it values, or leave "
        "it out of the dataset",
        train.info().name, target_phrase(workload, found - targets.begin()));
  }
  if (job.task.content.unit_targets || job.resolved.at("task").has("standardize")) return;
  const std::string problem = describe_bad_scale(workload, targets);
  if (problem.empty()) return;
  throw InputError(
      "{}: {}; add standardize = true to [task], which still reports and predicts in the targets' "
      "own units. To train on them as they are, set standardize = false",
      train.info().name, problem);
}

void settle_target_scaling(Workload& workload, Communicator& ranks) {
  const Graph& graph = workload.graph();
  if (graph.find_variable(target_scaling_variable) == no_variable) return;
  const int64_t count = count_own_targets(graph);
  std::vector<float> scaling(2 * count);
  if (ranks.rank() == 0) {
    Dataset& train = *workload.data().train;
    const bool is_synthetic = train.info().files.empty();
    const std::vector<TargetStatistics> targets =
        survey_targets(train, count, is_synthetic ? SurveyExtent::sample : SurveyExtent::whole);
    scaling = target_scaling_of(targets);
    if (keeps_trained_head(workload)) inherit_scaling(workload, targets, scaling);
  }
  ranks.broadcast(scaling.data(), byte_count({2, count}, DType::f32));
  workload.scale_targets_by(std::move(scaling));
}

}  // namespace convoy
