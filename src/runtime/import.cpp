#include "convoy/runtime/import.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/log.h"

namespace convoy {
namespace {

std::string layer_of(const std::string& tensor) {
  return tensor.substr(0, tensor.rfind('.'));
}

/// What a file and a graph make of each other's tensors.
struct Match {
  std::vector<std::string> lacking;  ///< Missing or misshapen, as messages.
  std::vector<std::string> unused;
  bool replaces_layers = false;
};

Match match_tensors(const WeightFile& file, const Graph& graph) {
  Match match;
  auto unclaimed = file.shapes();
  for (const Variable& variable : graph.variables) {
    if (!variable.is_weight()) continue;
    if (variable.skips_init) {
      match.replaces_layers = true;
      std::erase_if(unclaimed, [&](const auto& entry) {
        return layer_of(entry.first) == layer_of(variable.name);
      });
      continue;
    }
    if (variable.role == Variable::Role::average && !unclaimed.contains(variable.name)) continue;
    unclaimed.erase(variable.name);
    if (std::string problem = describe_mismatch(file, variable); !problem.empty()) {
      match.lacking.push_back(std::move(problem));
    }
  }
  for (const auto& [name, shape] : unclaimed) {
    if (!name.ends_with("num_batches_tracked"))
      match.unused.push_back(cat(name, " (", format_shape(shape), ')'));
  }
  return match;
}

/// A job that replaces layers is expected to leave the old ones behind.
void require_match(const WeightFile& file, const Graph& graph) {
  const Match match = match_tensors(file, graph);
  std::vector<std::string> problems = match.lacking;
  if (problems.empty() && match.replaces_layers) {
    if (!match.unused.empty()) log_warning(cat("train.init: no layer takes ", join(match.unused)));
    return;
  }
  for (const std::string& tensor : match.unused)
    problems.push_back(tensor + " belongs to no layer");
  if (problems.empty()) return;
  throw InputError(
      cat("train.init: ", file.path(), " does not match the network; give the layers the",
          " file's names and sizes, or init = false to a new one:\n  ", join(problems, "\n  ")));
}

}  // namespace

std::string describe_mismatch(const WeightFile& file, const Variable& variable) {
  const Shape wanted = stored_shape(variable);
  const auto found = file.shapes().find(variable.name);
  if (found == file.shapes().end())
    return cat(variable.name, " (", format_shape(wanted), ") is missing");
  if (found->second == wanted) return "";
  return cat(variable.name, " is ", format_shape(found->second), ", but the network needs ",
             format_shape(wanted));
}

void check_import(const Path& path, const Graph& graph) {
  if (!std::filesystem::exists(path)) {
    throw InputError(cat("train.init names ", path, ", which does not exist"));
  }
  require_match(WeightFile(path), graph);
}

void import_weights(const Path& path, VariableStore& variables) {
  const WeightFile file(path);
  require_match(file, variables.graph());
  variables.initialise([](const Variable& variable) { return variable.skips_init; });
  for (VariableId id = 0; id < std::ssize(variables.graph().variables); ++id) {
    const Variable& variable = variables.graph().variables[id];
    if (!variable.is_weight() || variable.skips_init) continue;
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
