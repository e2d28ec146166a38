#include "divergence.h"

#include <algorithm>
#include <cmath>

#include "convoy/exec/metrics.h"
#include "convoy/graph/faults.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

namespace {

std::string describe(const Graph& graph, const Phase& phase, const BadValue& value) {
  const Node& node = phase.program.nodes()[value.node];
  const auto layer = std::ranges::find(graph.layers, node.layer, &LayerInfo::name);
  const char* part = value.is_weight ? "weights" : (node.is_backward ? "gradient" : "output");
  if (layer == graph.layers.end()) return fmt::format("the {} of the {}", part, node.layer);
  return fmt::format("the {} of layer '{}' ({})", part, layer->name, layer->type);
}

/// The earliest of any rank, so that the answer does not depend on the ranks.
std::optional<BadValue> earliest_of_all(Communicator& ranks, const std::optional<BadValue>& own) {
  const BadValue mine = own.value_or(BadValue{INT64_MAX});
  const BadValue earliest = std::ranges::min(all_gather(ranks, mine), {}, &BadValue::node);
  return earliest.node < INT64_MAX ? std::optional(earliest) : std::nullopt;
}

/// Returns where the first bad value is, without the update that it would spoil. Otherwise empty.
std::string take_checked_step(const Rank& rank, Executor& executor, int64_t step,
                              std::span<const MicroBatch> batches) {
  for (size_t index = 0; index < rank.graph.phases.size(); ++index) {
    const Phase& phase = rank.graph.phases[index];
    if (!phase.runs_at(step)) continue;
    const auto found = earliest_of_all(rank.ranks, executor.find_bad_value(index, step, batches));
    if (found) return describe(rank.graph, phase, *found);
    executor.train_phase(index, step, batches);
  }
  rank.engine.end_step();
  return "";
}

}  // namespace

const std::string* find_bad_loss(const Rank& rank) {
  for (const Phase& phase : rank.graph.phases) {
    for (const Metric& metric : phase.metrics) {
      if (!metric.name.ends_with("loss")) continue;
      if (!std::isfinite(last_sum_of(rank, metric))) return &metric.name;
    }
  }
  return nullptr;
}

void require_no_faults(const Rank& rank, int64_t steps) {
  const std::vector<Variable>& variables = rank.graph.variables;
  for (size_t id = 0; id < variables.size(); ++id) {
    if (!is_fault(variables[id])) continue;
    const int64_t place = rank.plan.flat.variables[id].begin;
    float count = 0;
    rank.engine.download(exchange_stream, &count, rank.bytes(rank.plan.variables, place),
                         sizeof count);
    if (count == 0) continue;
    throw InputError(
        "by step {}, {}, which is an error in PyTorch too; check the data's values, and the size "
        "of the module's table or its number of classes",
        steps, message_of_fault(variables[id]));
  }
}

bool skips_bad_steps(const Graph& graph) {
  return std::ranges::any_of(graph.phases, &Phase::scales_loss);
}

std::optional<std::string> repeat_steps(const Rank& rank, Executor& executor, Loader& loader,
                                        Range steps, int64_t suspect,
                                        const std::function<bool()>& must_stop) {
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    if (must_stop()) return std::nullopt;
    if (step < suspect) {
      executor.train_step(step, loader.next());
      continue;
    }
    const std::string place = take_checked_step(rank, executor, step, loader.next());
    if (!place.empty())
      return fmt::format("the first bad value came at step {}, in {}", step + 1, place);
  }
  return "";
}

Tree check_loss_scales(const Rank& rank, Executor& executor, int64_t steps,
                       std::span<const MicroBatch> last_batches) {
  Tree fields = Tree::table();
  for (size_t index = 0; index < rank.graph.phases.size(); ++index) {
    const Phase& phase = rank.graph.phases[index];
    if (!phase.scales_loss()) continue;
    const Range flat = rank.plan.flat.variables[phase.loss_scaling.variable];
    kernels::LossScale state;
    rank.engine.download(exchange_stream, &state, rank.bytes(rank.plan.variables, flat.begin),
                         sizeof state);
    if (state.is_stuck != 0) {
      // Such steps were skipped, so the weights are sound and the last batch can show the place.
      const auto found = executor.find_bad_value(index, steps - 1, last_batches);
      throw DivergedError(
          "by step {}, {} gradients overflowed fp16 even at the smallest loss scale{}; use "
          "precision = \"bf16\" or \"fp32\", lower lr, or normalise the data with mean and std",
          steps, phase.name.empty() ? "the" : fmt::format("the {}'s", phase.name),
          found ? fmt::format(", first in {}", describe(rank.graph, phase, *found)) : "");
    }
    const std::string prefix = phase.name.empty() ? "" : phase.name + '_';
    fields.set(prefix + "loss_scale", static_cast<double>(state.scale));
    fields.set(prefix + "skipped_steps", static_cast<int64_t>(state.skipped_steps));
  }
  return fields;
}

}  // namespace convoy
