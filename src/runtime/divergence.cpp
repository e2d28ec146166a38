#include "divergence.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/log.h"
#include "convoy/runtime/checkpoint.h"

namespace convoy {

void require_finite_loss(const Graph& graph, const Tree& metrics, int64_t steps) {
  for (const std::string& name : metrics.keys()) {
    if (!name.ends_with("loss") || std::isfinite(metrics.at(name).real())) continue;
    if (std::ranges::any_of(graph.phases, &Phase::scales_loss)) {
      return log_warning(cat("the ", name, " is not finite at step ", steps,
                             ", so that step was skipped; no loss scale cures that, so lower lr, "
                             "or use precision = \"bf16\""));
    }
    throw DivergedError(cat("the ", name, " is not finite at step ", steps,
                            "; lower lr, set warmup_steps or clip_norm, or normalise the data",
                            " with mean and std"));
  }
}

Tree check_loss_scales(const Rank& rank, int64_t steps) {
  Tree fields = Tree::table();
  for (const Phase& phase : rank.graph.phases) {
    if (!phase.scales_loss()) continue;
    const Range flat = rank.plan.flat.variables[phase.loss_scaling.variable];
    kernels::LossScale state;
    rank.engine.download(0, &state, rank.bytes(rank.plan.variables, flat.begin), sizeof state);
    if (state.is_stuck != 0) {
      throw DivergedError(cat(
          "by step ", steps, ", ", phase.name.empty() ? "the" : cat("the ", phase.name, "'s"),
          " gradients overflowed fp16 even at the smallest loss scale; use precision = \"bf16\" or",
          " \"fp32\", lower lr, or normalise the data with mean and std"));
    }
    const std::string prefix = phase.name.empty() ? "" : phase.name + '_';
    fields.set(prefix + "loss_scale", static_cast<double>(state.scale));
    fields.set(prefix + "skipped_steps", static_cast<int64_t>(state.skipped_steps));
  }
  return fields;
}

}  // namespace convoy
