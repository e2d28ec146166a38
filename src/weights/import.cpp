#include <algorithm>
#include <cmath>
#include <set>

#include "convoy/base/log.h"
#include "convoy/graph/adapters.h"
#include "convoy/weights/weight_file.h"

namespace convoy {
namespace {

std::string layer_of(const std::string& tensor) {
  return tensor.substr(0, tensor.rfind('.'));
}

/// "layer1" for "layer1.0.conv1.weight".
std::string stage_of(const std::string& tensor) {
  return tensor.substr(0, tensor.find('.'));
}

/// For a message: that the file lacks the variable, or has it in another shape. Else empty.
std::string describe_mismatch(const WeightFile& file, const Variable& variable) {
  const Shape wanted = stored_shape(variable);
  const auto found = file.shapes().find(variable.name);
  if (found == file.shapes().end())
    return fmt::format("{} ({}) is missing", variable.name, format_shape(wanted));
  if (found->second == wanted || (found->second.empty() && wanted == Shape{1})) return "";
  return fmt::format("{} is {}, but the network needs {}", variable.name,
                     format_shape(found->second), format_shape(wanted));
}

/// An average starts as its source, whatever the file holds.
const std::string& name_to_import(const Graph& graph, const Variable& variable) {
  return variable.source != no_variable ? graph.variables[variable.source].name : variable.name;
}

/// Whether the variable is one of a pair of adapters of which the file has neither.
bool is_new_adapter(const WeightFile& file, const std::string& name) {
  if (!name.ends_with(lora_a_suffix) && !name.ends_with(lora_b_suffix)) return false;
  const std::string linear = layer_of(layer_of(name));
  return !file.shapes().contains(linear + lora_a_suffix) &&
         !file.shapes().contains(linear + lora_b_suffix);
}

/// With another alpha / rank, the same adapters make another network.
void warn_of_other_lora_scales(const WeightFile& file, const Graph& graph) {
  for (const auto& [linear, before] : file.lora_scales()) {
    const VariableId id = graph.find_variable(linear + lora_scale_suffix);
    if (id == no_variable || graph.variables[id].skips_init) continue;
    float now = 0;
    graph.variables[id].initialise({&now, 1});
    if (now == before) continue;
    return log_warning(
        "train.init: the adapters of '{}' were trained with alpha / rank = {}, but the job has {}",
        linear, before, now);
  }
}

/// What a file and a graph make of each other's tensors.
struct Match {
  std::vector<std::string> lacking;  ///< Missing or misshapen, as messages.
  std::vector<std::string> unused;   ///< By name.
  bool replaces_layers = false;
};

Match match_tensors(const WeightFile& file, const Graph& graph) {
  Match match;
  auto unclaimed = file.merged_shapes();
  for (const Variable& variable : graph.variables) {
    if (!variable.is_weight() || is_new_adapter(file, variable.name)) continue;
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
    if (name.ends_with("num_batches_tracked") || graph.module_tensors.contains(name)) continue;
    match.unused.push_back(name);
  }
  return match;
}

std::vector<std::string> with_shapes(std::vector<std::string> tensors, const WeightFile& file) {
  for (std::string& name : tensors)
    name += fmt::format(" ({})", format_shape(file.shapes().at(name)));
  return tensors;
}

/// Says so if the file has all missing tensors under one prefix, as a wrapper such as PyTorch's
/// DataParallel leaves them.
std::string hint_at_prefix(const WeightFile& file, const Graph& graph) {
  const auto is_missing = [&](const Variable& variable) {
    return variable.is_weight() && variable.source == no_variable && !variable.skips_init &&
           !file.shapes().contains(variable.name) && !is_new_adapter(file, variable.name);
  };
  const auto first = std::ranges::find_if(graph.variables, is_missing);
  if (first == graph.variables.end()) return "";
  for (const auto& [name, shape] : file.shapes()) {
    if (!name.ends_with('.' + first->name)) continue;
    const std::string prefix = name.substr(0, name.size() - first->name.size());
    const auto is_explained = [&](const Variable& variable) {
      return !is_missing(variable) || file.shapes().contains(prefix + variable.name);
    };
    if (!std::ranges::all_of(graph.variables, is_explained)) continue;
    return fmt::format(
        "\nThe file has the missing tensors under the prefix '{}'; save it without that", prefix);
  }
  return "";
}

/// A job that replaces layers is expected to leave the old ones behind, which this returns.
std::vector<std::string> require_match(const WeightFile& file, const Graph& graph) {
  Match match = match_tensors(file, graph);
  match.unused = with_shapes(match.unused, file);
  if (match.lacking.empty() && (match.replaces_layers || match.unused.empty())) return match.unused;
  for (std::string& tensor : match.unused) tensor += " belongs to no layer";
  std::string lines;
  for (const std::vector<std::string>& problems : {match.lacking, match.unused}) {
    if (!problems.empty()) lines += "\n  " + join_first(problems, "\n  ");
  }
  throw InputError(
      "train.init: {} does not match the network; give the layers the file's names and sizes, or "
      "init = false to a new one:{}{}",
      file.path(), lines, hint_at_prefix(file, graph));
}

}  // namespace

void require_all_weights(const WeightFile& file, const Graph& graph) {
  std::vector<std::string> problems;
  for (const Variable& variable : graph.variables) {
    // Fresh adapters add nothing, so a job with LoRA also describes the model that it starts from.
    if (file.header().job.empty() && is_new_adapter(file, variable.name)) continue;
    std::string problem = variable.is_weight() ? describe_mismatch(file, variable) : "";
    if (!problem.empty()) problems.push_back(std::move(problem));
  }
  for (const auto& [linear, scale] : file.lora_scales()) {
    const std::string weight = linear + ".weight";
    if (graph.find_variable(weight) != no_variable && is_merged_on_import(file, graph, weight)) {
      problems.push_back(fmt::format("{} has adapters, but its layer has no 'lora'", linear));
    }
  }
  if (problems.empty()) return;
  throw InputError(
      "{} does not match the network; the data, --job or --set must not change the network:\n  "
      "{}{}",
      file.path(), join_first(problems, "\n  "), hint_at_prefix(file, graph));
}

void require_no_other_layers(const WeightFile& file, const Graph& graph) {
  const auto unused = filtered(match_tensors(file, graph).unused, [](const std::string& name) {
    return name.ends_with(".weight") || name.ends_with(".bias");
  });
  if (unused.empty()) return;
  throw InputError(
      "{} is for another network; give that network's job file with --job, or save the weights "
      "without these, which no layer takes: {}",
      file.path(), join_first(with_shapes(unused, file)));
}

std::vector<std::string> tensors_left_inside(const WeightFile& file, const Graph& graph) {
  std::set<std::string> layers;
  std::set<std::string> stages;
  std::set<std::string> changed_stages;
  std::string last_stage;
  for (const Variable& variable : graph.variables) {
    if (!variable.is_parameter()) continue;
    if (variable.skips_init) {
      changed_stages.insert(stage_of(variable.name));
      continue;
    }
    layers.insert(layer_of(variable.name));
    last_stage = stage_of(variable.name);
    stages.insert(last_stage);
  }
  changed_stages.insert(last_stage);  // A network may be cut short anywhere.
  std::vector<std::string> unused = match_tensors(file, graph).unused;
  std::erase_if(unused, [&](const std::string& name) {
    const std::string stage = stage_of(name);
    return !layers.contains(layer_of(name)) &&
           (!stages.contains(stage) || changed_stages.contains(stage));
  });
  return with_shapes(unused, file);
}

void check_import(const WeightFile& file, const Graph& graph) {
  const std::vector<std::string> unused = require_match(file, graph);
  if (!unused.empty()) log_warning("train.init: no layer takes {}", join_first(unused));
  warn_of_other_lora_scales(file, graph);
}

bool is_merged_on_import(const WeightFile& file, const Graph& graph, const std::string& name) {
  const std::string linear = layer_of(name);
  return file.lora_scales().contains(linear) &&
         graph.find_variable(linear + lora_a_suffix) == no_variable;
}

void read_for_import(const WeightFile& file, const Graph& graph, const std::string& name,
                     std::span<float> values) {
  if (is_merged_on_import(file, graph, name)) return file.read_merged(name, values);
  file.read(name, values);
}

void import_weights(const Path& path, VariableStore& variables) {
  const WeightFile file(path);
  const Graph& graph = variables.graph();
  require_match(file, graph);
  const auto starts_afresh = [&](const Variable& variable) {
    return variable.skips_init || is_new_adapter(file, name_to_import(graph, variable));
  };
  variables.initialise(starts_afresh);
  for (VariableId id = 0; id < std::ssize(graph.variables); ++id) {
    const Variable& variable = graph.variables[id];
    if (!variable.is_weight() || starts_afresh(variable)) continue;
    const std::string& name = name_to_import(graph, variable);
    const std::span<float> values = variables.buffer_for(id);
    read_for_import(file, graph, name, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw InputError(
          "train.init: {} in {} holds NaN or infinity; use weights from before the training "
          "diverged",
          name, path);
    }
    variables.write(id, values);
  }
}

}  // namespace convoy
