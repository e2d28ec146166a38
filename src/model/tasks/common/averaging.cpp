#include "averaging.h"

#include "convoy/ops/update_rules.h"

namespace convoy {
namespace {

/// Caps the decay at (1 + n) / (10 + n) in the nth update. The average then spans about the last
/// tenth of the steps until the decay takes over, and so forgets the start even in a short run.
void warm_up_averages(Phase& phase) {
  phase.scalars_at = [scalars_at = phase.scalars_at, every = phase.every](int64_t step) {
    kernels::UpdateScalars scalars = scalars_at(step);
    const int64_t update = (step + 1) / every;
    scalars.least_average_take = static_cast<float>(9 / static_cast<double>(10 + update));
    return scalars;
  };
}

void read_instead(Program& program, const std::map<VariableId, VariableId>& replacements) {
  for (ValueId id = 0; id < std::ssize(program.values()); ++id) {
    Value& value = program.value(id);
    if (value.source != Value::Source::variable || !replacements.contains(value.index)) continue;
    value.index = replacements.at(value.index);
  }
}

}  // namespace

double read_average(Section task) {
  return task.has("average") ? task.real("average", {0, 0.999999}) : 0;
}

void make_average(Graph& graph, Variable& variable, VariableId source, double decay) {
  variable.source = source;
  variable.role = Variable::Role::average;
  variable.initialise = graph.variables.at(source).initialise;
  variable.rule = ops::moving_average(decay);
  variable.lr_scale = 1;
  graph.phases.back().averages.push_back(static_cast<VariableId>(graph.variables.size()));
}

void average_weights(Graph& graph, JobSpec& job) {
  const double decay = read_average(job.section("task"));
  if (decay == 0 || !graph.phases.back().averages.empty()) return;
  const bool has_adversary = graph.phases.size() > 1;
  const std::string prefix = has_adversary ? job.networks[0].name + '.' : "";
  std::map<VariableId, VariableId> averages;
  const auto count = static_cast<VariableId>(graph.variables.size());
  for (VariableId id = 0; id < count; ++id) {
    Variable average = graph.variables[id];
    // A frozen weight has no rule, and is its own average.
    if (!average.is_weight() || !average.rule || !average.name.starts_with(prefix)) continue;
    average.name.insert(0, "average/");  // No layer's name has a slash.
    make_average(graph, average, id, decay);
    graph.variables[id].yields_to_average = true;
    averages[id] = static_cast<VariableId>(graph.variables.size());
    graph.variables.push_back(std::move(average));
  }
  warm_up_averages(graph.phases.back());
  read_instead(graph.eval, averages);
  for (EvalEnd& end : graph.eval_ends) read_instead(end.program, averages);
  read_instead(graph.sample, averages);
}

}  // namespace convoy
