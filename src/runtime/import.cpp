// train.init: starting from the weights in a safetensors file.
#include <algorithm>
#include <cmath>

#include "convoy/runtime/checkpoint.h"
#include "convoy/runtime/safetensors.h"

namespace convoy {
namespace {

std::vector<std::string> find_mismatches(const SafetensorsReader& file, const Graph& graph) {
  std::vector<std::string> problems;
  auto unclaimed = file.entries();
  for (const Variable& variable : graph.variables) {
    if (!variable.is_weight()) continue;
    if (variable.role == Variable::Role::average && !unclaimed.contains(variable.name)) continue;
    const std::string wanted = format_shape(stored_shape(variable));
    const auto found = unclaimed.extract(variable.name);
    if (found.empty()) {
      problems.push_back(cat(variable.name, " (", wanted, ") is missing"));
    } else if (found.mapped().shape != stored_shape(variable)) {
      problems.push_back(cat(variable.name, " is ", format_shape(found.mapped().shape),
                             ", but the network needs ", wanted));
    }
  }
  for (const auto& [name, entry] : unclaimed) {
    if (name.ends_with("num_batches_tracked")) continue;
    problems.push_back(cat(name, " (", format_shape(entry.shape), ") belongs to no layer"));
  }
  return problems;
}

}  // namespace

void import_weights(const Path& path, VariableStore& variables) {
  const SafetensorsReader file(path);
  const std::vector<std::string> problems = find_mismatches(file, variables.graph());
  if (!problems.empty()) {
    throw InputError(cat("train.init: ", path, " does not match the network; give the layers the",
                         " file's names and sizes:\n  ", join(problems, "\n  ")));
  }
  for (VariableId id = 0; id < std::ssize(variables.graph().variables); ++id) {
    const Variable& variable = variables.graph().variables[id];
    if (!variable.is_weight()) continue;
    // An average starts as its source, whatever the file holds.
    const std::string& name = variable.source != no_variable
                                  ? variables.graph().variables[variable.source].name
                                  : variable.name;
    const std::span<float> values = variables.buffer_for(id);
    file.read(name, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw InputError(cat("train.init: ", name, " in ", path, " holds NaN or infinity; use",
                           " weights from before the training diverged"));
    }
    variables.write(id, values);
  }
}

}  // namespace convoy
