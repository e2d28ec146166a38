#include "convoy/weights/checkpoint.h"

#include <algorithm>
#include <cmath>

#include "base_record.h"
#include "convoy/base/log.h"
#include "convoy/base/retry.h"
#include "convoy/weights/frozen_base.h"
#include "convoy/weights/weight_file.h"
#include "digests.h"

namespace convoy {
namespace {

constexpr int64_t checkpoint_format_version = 3;

/// A checkpoint has the first version that can hold it, so that earlier releases still read it.
int64_t version_for(const CheckpointHeader& header, bool has_base) {
  if (!header.modules.empty()) return 3;
  return has_base ? 2 : 1;
}

/// Where an average stands for a weight, it takes the weight's place. So all that reads a
/// checkpoint's weights gets the average, and only a resume sees what the optimizer has made.
std::string array_name(const Graph& graph, const Variable& variable) {
  if (variable.yields_to_average) return "unaveraged/" + variable.name;
  if (variable.source != no_variable && graph.variables[variable.source].yields_to_average) {
    return fmt::format("{}{}", weights_prefix, graph.variables[variable.source].name);
  }
  return fmt::format("{}{}", variable.is_weight() ? weights_prefix : "state/", variable.name);
}

std::string state_name(const Variable& variable, size_t state) {
  return fmt::format("optimizer/{}/{}", variable.state_names().at(state), variable.name);
}

std::string checksum_of(const Digests& digests, const CheckpointHeader& header,
                        const std::string& inputs) {
  return digests.combine(
      "", fmt::format("{}\n{}\n{}\n{}{}{}{}", header.step, header.data, header.selection,
                      header.job, inputs, header.base, header.modules));
}

/// The weights in the base count as if the checkpoint held them, so `weights_hash` is the same.
Digests digests_of_base(const BaseRecord& base) {
  Digests digests;
  for (const NamedTensor& tensor : base.tensors) {
    digests.add_known(fmt::format("{}{}", weights_prefix, tensor.name), tensor.hash);
  }
  return digests;
}

CheckpointHeader header_of(const TensorFileReader& file, const Path& path) {
  if (file.text_attribute("kind") != "checkpoint") {
    throw InputError(
        "{} is not a checkpoint; give a run folder, or a file in its checkpoints folder", path);
  }
  const int64_t version = file.integer_attribute("format_version").value_or(0);
  if (version > checkpoint_format_version) {
    throw NewerFormatError(path, "checkpoint", version, checkpoint_format_version);
  }
  return {file.integer_attribute("step").value_or(-1),
          file.text_attribute("job").value_or(""),
          file.text_attribute("data").value_or(""),
          file.text_attribute("selection").value_or(""),
          file.text_attribute("weights_hash").value_or(""),
          file.text_attribute("inputs").value_or(""),
          file.text_attribute("base").value_or(""),
          file.text_attribute("modules").value_or("")};
}

std::string write_checkpoint(const Path& path, const CheckpointHeader& header, const Rank& rank,
                             VariableStore& variables) {
  TensorFileWriter file(path);
  const BaseRecord base = base_record_of(header, path);
  const TensorShapes in_base = base.shapes();
  Digests digests = digests_of_base(base);
  const auto write = [&](const std::string& name, const Shape& shape,
                         std::span<const float> values) {
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw DivergedError(
          "{} is not finite after step {}, so it was not saved; lower lr, or set "
          "warmup_steps or clip_norm",
          name, header.step);
    }
    file.write(name, shape, values);
    digests.add(name, shape, values);
  };
  for (VariableId id = 0; id < std::ssize(rank.graph.variables); ++id) {
    const Variable& variable = rank.graph.variables[id];
    if (variable.is_saved() && !in_base.contains(variable.name))
      write(array_name(rank.graph, variable), stored_shape(variable), variables.read(id));
  }
  variables.visit_state([&](const Variable& variable, size_t state, std::span<const float> values) {
    write(state_name(variable, state), stored_shape(variable), values);
  });
  file.set_attribute("kind", "checkpoint");
  file.set_attribute("format_version", version_for(header, !in_base.empty()));
  if (!header.modules.empty()) file.set_attribute("modules", header.modules);
  if (!in_base.empty()) file.set_attribute("base", header.base);
  file.set_attribute("step", header.step);
  file.set_attribute("job", header.job);
  file.set_attribute("data", header.data);
  file.set_attribute("selection", header.selection);
  file.set_attribute("weights_hash", digests.weights_hash());
  file.set_attribute("inputs", rank.graph.inputs);
  file.set_attribute("checksum", checksum_of(digests, header, rank.graph.inputs));
  file.publish();
  return digests.weights_hash();
}

/// Loads all but the weights in the base, and checks the shapes of those too.
CheckpointHeader load_own_arrays(const Path& path, VariableStore& variables) {
  const TensorFileReader file(path);
  CheckpointHeader header = verify_checkpoint(file, path);
  const TensorShapes in_base = base_record_of(header, path).shapes();
  for (VariableId id = 0; id < std::ssize(variables.graph().variables); ++id) {
    const Variable& variable = variables.graph().variables[id];
    if (!variable.is_saved()) continue;
    const std::string name = array_name(variables.graph(), variable);
    const bool is_in_base = in_base.contains(variable.name);
    const Shape saved = is_in_base ? in_base.at(variable.name) : file.shape(name);
    if (saved != stored_shape(variable)) {
      throw InputError(
          "{} has {} as {}, but the job needs {}; if the dataset has changed, start a new run with "
          "--run-dir",
          path, variable.name, format_shape(saved), format_shape(stored_shape(variable)));
    }
    if (is_in_base) continue;
    const std::span<float> values = variables.buffer_for(id);
    file.read(name, values);
    variables.write(id, values);
    for (size_t state = 0; state < variable.state_names().size(); ++state) {
      file.read(state_name(variable, state), values);
      variables.write_state(id, state, values);
    }
  }
  return header;
}

}  // namespace

std::string save_checkpoint(const Path& path, const CheckpointHeader& header, const Rank& rank,
                            VariableStore& variables) {
  std::string weights_hash;
  if (rank.is_first()) {
    retry_writing([&] { weights_hash = write_checkpoint(path, header, rank, variables); });
    variables.release_servers();
  } else {
    variables.serve_state();
  }
  return weights_hash;
}

std::map<std::string, Shape> weight_shapes_in(const TensorFileReader& file) {
  std::map<std::string, Shape> shapes;
  for (const std::string& name : file.names()) {
    if (name.starts_with(weights_prefix))
      shapes[name.substr(weights_prefix.size())] = file.shape(name);
  }
  return shapes;
}

CheckpointHeader read_checkpoint_header(const Path& path) {
  return header_of(TensorFileReader(path), path);
}

CheckpointHeader verify_checkpoint(const Path& path) {
  return verify_checkpoint(TensorFileReader(path), path);
}

CheckpointHeader verify_checkpoint(const TensorFileReader& file, const Path& path) {
  CheckpointHeader header = header_of(file, path);
  Digests digests = digests_of_base(base_record_of(header, path));
  for (const std::string& name : file.names()) {
    digests.add_in_pieces(name, file.shape(name), [&](const auto& use) { file.visit(name, use); });
  }
  if (file.text_attribute("checksum") != checksum_of(digests, header, header.inputs) ||
      header.weights_hash != digests.weights_hash()) {
    throw InputError("{} is damaged: its checksum is wrong", path);
  }
  return header;
}

std::optional<CheckpointHeader> newest_sound_checkpoint(const RunFolder& folder) {
  for (std::vector<int64_t> steps = folder.checkpoint_steps(); !steps.empty(); steps.pop_back()) {
    const Path path = folder.checkpoint_path(steps.back());
    try {
      CheckpointHeader header = verify_checkpoint(path);
      if (header.step == steps.back()) return header;
      throw InputError("{} holds step {}, which is not what its name says", path, header.step);
    } catch (const NewerFormatError&) {
      throw;
    } catch (const InputError& error) {
      if (steps.size() == 1) {
        throw InputError(
            "{}. No older checkpoint is left; restore one, or move {} away to start again",
            error.what(), path.parent_path());
      }
      log_warning("{}. Falling back to the checkpoint before it", error.what());
    }
  }
  return std::nullopt;
}

void load_checkpoint(const Path& path, VariableStore& variables) {
  const CheckpointHeader header = load_own_arrays(path, variables);
  if (header.base.empty()) return;
  const TensorSourcePtr tensors = with_base_tensors(
      checkpoint_tensors(std::make_unique<TensorFileReader>(path), path), header, path);
  const TensorShapes in_base = base_record_of(header, path).shapes();
  for (VariableId id = 0; id < std::ssize(variables.graph().variables); ++id) {
    const std::string& name = variables.graph().variables[id].name;
    if (!in_base.contains(name)) continue;
    const std::span<float> values = variables.buffer_for(id);
    tensors->read(name, values);
    variables.write(id, values);
  }
}

void reload_checkpoint(const Path& path, VariableStore& variables) {
  load_own_arrays(path, variables);
}

CheckpointDescription describe_checkpoint(const Path& path) {
  const TensorFileReader file(path);
  CheckpointDescription description{path, file.integer_attribute("format_version").value_or(0),
                                    verify_checkpoint(file, path), weight_shapes_in(file)};
  if (description.header.base.empty()) return description;
  description.base = find_base(description.header, path);
  const WeightFile weights(path);
  std::vector<float> checked;
  for (const auto& [name, shape] : weights.shapes()) {
    if (!description.tensors.emplace(name, shape).second) continue;
    checked.resize(element_count(shape));
    weights.read(name, checked);
    ++description.base_tensors;
  }
  return description;
}

Tree to_tree(const CheckpointDescription& checkpoint) {
  Tree tensors = Tree::table();
  for (const auto& [name, shape] : checkpoint.tensors) tensors.set(name, Tree::list_of(shape));
  Tree tree = Tree::table({{"file", checkpoint.file.string()},
                           {"kind", "checkpoint"},
                           {"format_version", checkpoint.format_version},
                           {"step", checkpoint.header.step},
                           {"weights_hash", checkpoint.header.weights_hash},
                           {"tensors", tensors}});
  if (!checkpoint.base.empty()) {
    tree.set("base", checkpoint.base.string());
    tree.set("base_tensors", checkpoint.base_tensors);
  }
  return tree;
}

}  // namespace convoy
