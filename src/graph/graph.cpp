#include "convoy/graph/graph.h"

#include <algorithm>
#include <utility>

namespace convoy {

std::vector<std::string> Variable::state_names() const {
  return rule ? rule->state_names() : std::vector<std::string>();
}

int64_t Variable::taps() const {
  return layout == Layout::filter ? element_count(shape) / (shape.front() * shape.back()) : 1;
}

Shape stored_shape(const Variable& variable) {
  Shape shape = variable.shape;
  if (variable.layout == Variable::Layout::filter) {
    std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  }
  return shape;
}

std::vector<VariableId> Phase::moved() const {
  std::vector<VariableId> ids;
  for (const Contribution& contribution : program.contributions()) {
    if (contribution.first == 0) ids.push_back(contribution.variable);
  }
  return ids;
}

std::vector<Program*> Graph::programs() {
  return transformed(std::as_const(*this).programs(),
                     [](const Program* program) { return const_cast<Program*>(program); });
}

std::vector<const Program*> Graph::programs() const {
  auto all = transformed(phases, [](const Phase& phase) { return &phase.program; });
  all.insert(all.end(), {&eval, &sample, &prefill});
  for (const EvalEnd& end : eval_ends) all.push_back(&end.program);
  return all;
}

const EvalEnd* Graph::find_eval_end(int64_t rows) const {
  const auto found = std::ranges::find_if(eval_ends, [&](const EvalEnd& end) {
    return end.samples <= rows && (rows - end.samples) % micro_batch == 0;
  });
  return found != eval_ends.end() ? &*found : nullptr;
}

VariableId Graph::find_variable(std::string_view name) const {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  return found != variables.end() ? static_cast<VariableId>(found - variables.begin())
                                  : no_variable;
}

int64_t Graph::parameter_count() const {
  int64_t count = 0;
  for (const Variable& variable : variables) {
    if (!variable.is_parameter()) continue;
    count = checked_add(count, element_count(variable.shape));
  }
  return count;
}

}  // namespace convoy
