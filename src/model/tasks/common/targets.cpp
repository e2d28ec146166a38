#include "targets.h"

#include "convoy/ops/targets.h"

namespace convoy {
namespace {

/// The metric that counts samples, each by the share of its targets that is known.
constexpr const char* known_samples = "known";

}  // namespace

ValueId add_mean_over_known(Builder& builder, const std::string& name, ValueId sum) {
  return builder.metric({name, known_samples}, sum);
}

void finish_over_known(Builder& builder, TaskBuilder& task, ValueId loss, ValueId targets) {
  builder.metric({known_samples}, builder.apply(ops::known_shares(), {targets, builder.labels()}));
  task.finish(builder, loss);
  if (!builder.is_training()) return;
  // The gradients are those of a mean over the whole batch, and only the whole batch tells how much
  // of it is known. So the update multiplies them by batch / known, which is 1 for a full batch.
  Phase& phase = task.graph.phases.back();
  phase.divisor = task.graph.find_variable(known_samples);
  phase.scalars_at = [usual = std::move(phase.scalars_at),
                      batch = static_cast<float>(task.job.train.batch)](int64_t step) {
    kernels::UpdateScalars scalars = usual(step);
    scalars.gradient_scale = batch;
    return scalars;
  };
}

}  // namespace convoy
