// Programs have fixed shapes, and so have their translations. This compares the translations for
// three sizes of batch. If they differ only in shapes that are linear in the size, one model does
// for all sizes. Otherwise the model for one size runs in a loop.
#include <array>
#include <optional>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/onnx/translate.h"
#include "draft.h"

namespace convoy::onnx {
namespace {

constexpr size_t probe_count = 3;
using Probes = std::array<int64_t, probe_count>;
template <class T>
using Probed = std::array<T, probe_count>;

/// A batch of 1 would hide its axis. The second set serves where a size in the first happens to
/// equal another extent, and so changes how an op is translated.
constexpr std::array probe_sets{Probes{2, 3, 5}, Probes{7, 11, 13}};

/// A list that is batch * slopes + offsets.
struct LinearList {
  Integers slopes;
  Integers offsets;

  int64_t varying() const { return std::ssize(slopes) - std::ranges::count(slopes, 0); }
};

std::optional<LinearList> fit_line(const Probes& sizes, const Probed<Integers>& lists) {
  if (lists[0].size() != lists[1].size() || lists[0].size() != lists[2].size()) return std::nullopt;
  LinearList line;
  for (size_t i = 0; i < lists[0].size(); ++i) {
    line.slopes.push_back((lists[1][i] - lists[0][i]) / (sizes[1] - sizes[0]));
    line.offsets.push_back(lists[0][i] - line.slopes[i] * sizes[0]);
    for (size_t probe = 1; probe < probe_count; ++probe) {
      if (lists[probe][i] != line.slopes[i] * sizes[probe] + line.offsets[i]) return std::nullopt;
    }
  }
  return line;
}

/// If each of the tensor's `outer` parts repeats one block `times`, those blocks.
std::optional<std::string> repeated_blocks(const std::string& bytes, int64_t outer, int64_t times) {
  const size_t block = bytes.size() / outer / times;
  std::string blocks;
  for (int64_t i = 0; i < outer * times; ++i) {
    if (i % times == 0) blocks.append(bytes, i * block, block);
    if (bytes.compare(i * block, block, blocks, blocks.size() - block) != 0) return std::nullopt;
  }
  return blocks;
}

/// Appends a node that gives the number of samples as a list of one.
std::string add_batch_size(Draft& draft, const Port& input) {
  return draft.add("Shape", {input.name}, {{"end", int64_t{1}}});
}

class Generaliser {
 public:
  Generaliser(const Probes& sizes, Probed<Model> models)
      : sizes_(sizes), models_(std::move(models)) {}

  std::optional<Model> run() && {
    const Model& first = models_[0];
    for (const Model& other : models_) {
      if (other.graph.nodes != first.graph.nodes ||
          !std::ranges::equal(other.initializers, first.initializers, {}, &Initializer::name,
                              &Initializer::name)) {
        return std::nullopt;
      }
    }
    Graph& graph = draft_.model.graph;
    graph = {.inputs = first.graph.inputs, .outputs = first.graph.outputs};
    if (!free_ports(&Graph::inputs) || !free_ports(&Graph::outputs)) return std::nullopt;
    for (const Node& node : first.graph.nodes) {
      if (node.op == "Reshape") reshape_targets_.insert(node.inputs[1]);
    }
    draft_.begin("/batch");  // No layer's scope starts so.
    batch_ = add_batch_size(draft_, graph.inputs.at(0));
    for (size_t i = 0; i < first.initializers.size(); ++i) {
      const auto of = [&](size_t probe) { return &models_[probe].initializers[i]; };
      if (!add_initializer({of(0), of(1), of(2)})) return std::nullopt;
    }
    append(graph.nodes, first.graph.nodes);
    return std::move(draft_).finish();
  }

 private:
  using Versions = Probed<const Initializer*>;

  bool free_ports(std::vector<Port> Graph::*list) {
    std::vector<Port>& ports = draft_.model.graph.*list;
    for (size_t i = 0; i < ports.size(); ++i) {
      for (size_t probe = 0; probe < probe_count; ++probe) {
        ports[i].shape[0] = sizes_[probe];
        if ((models_[probe].graph.*list)[i].shape != ports[i].shape) return false;
      }
      ports[i].shape[0] = any_batch;
    }
    return true;
  }

  /// These return false if the versions follow no rule that the model could apply.
  bool add_initializer(const Versions& versions) {
    const Initializer& first = *versions[0];
    const auto is_same = [&](const Initializer* other) {
      return other->shape == first.shape && (first.is_weight || other->read() == first.read());
    };
    if (is_same(versions[1]) && is_same(versions[2])) {
      draft_.model.initializers.push_back(first);
      return true;
    }
    return first.type == Type::i64 ? add_list(versions) : add_repeats(versions);
  }

  /// Such as a shape, or the end of a slice.
  bool add_list(const Versions& versions) {
    const auto list_of = [&](size_t probe) { return elements_of<int64_t>(*versions[probe]); };
    const std::optional<LinearList> line = fit_line(sizes_, {list_of(0), list_of(1), list_of(2)});
    if (!line) return false;
    Initializer list = *versions[0];
    if (!reshape_targets_.contains(list.name) || line->varying() > 1) {
      draft_.model.graph.nodes.push_back({"Add", terms_of(*line), {list.name}});
      return true;
    }
    // Reshape works out one extent by itself.
    Integers shape = line->offsets;
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = line->slopes[i] == 0 ? shape[i] : -1;
    list.read = [shape] { return bytes_of(shape); };
    draft_.model.initializers.push_back(list);
    return true;
  }

  /// A constant that is the same for each sample, such as a mask of attention.
  bool add_repeats(const Versions& versions) {
    const std::optional<LinearList> line =
        fit_line(sizes_, {versions[0]->shape, versions[1]->shape, versions[2]->shape});
    if (!line || line->varying() != 1) return false;
    const int64_t axis = std::ranges::max_element(line->slopes) - line->slopes.begin();
    if (line->offsets[axis] != 0) return false;
    Shape shape = line->offsets;
    shape[axis] = line->slopes[axis];
    const int64_t outer = element_count({shape.begin(), shape.begin() + axis});
    const auto blocks_of = [&](size_t probe) {
      return repeated_blocks(versions[probe]->read(), outer, sizes_[probe]);
    };
    const std::optional<std::string> blocks = blocks_of(0);
    if (!blocks || blocks != blocks_of(1) || blocks != blocks_of(2)) return false;

    LinearList times{Integers(shape.size(), 0), Integers(shape.size(), 1)};
    std::swap(times.slopes[axis], times.offsets[axis]);
    const Names inputs{draft_.constant(versions[0]->type, shape, *blocks),
                       draft_.add("Add", terms_of(times))};
    draft_.model.graph.nodes.push_back({"Tile", inputs, {versions[0]->name}});
    return true;
  }

  /// The two values whose sum is the list.
  Names terms_of(const LinearList& line) {
    return {draft_.add("Mul", {batch_, draft_.integers(line.slopes)}),
            draft_.integers(line.offsets)};
  }

  Probes sizes_;
  Probed<Model> models_;
  Draft draft_;
  std::string batch_;
  std::set<std::string> reshape_targets_;
};

std::optional<Model> if_allowed(const ModelForBatch& model_for, int64_t batch) {
  try {
    return model_for(batch);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::optional<Model> generalise(const ModelForBatch& model_for, const Probes& sizes) {
  Probed<Model> models;
  for (size_t probe = 0; probe < probe_count; ++probe) {
    std::optional<Model> model = if_allowed(model_for, sizes[probe]);
    if (!model) return std::nullopt;
    models[probe] = std::move(*model);
  }
  return Generaliser(sizes, std::move(models)).run();
}

/// Frees the names of the body's ports for those of the graph around it.
void rename_ports(Graph& body) {
  for (std::vector<Port>* ports : {&body.inputs, &body.outputs}) {
    for (Port& port : *ports) {
      const std::string name = "//body/" + port.name;
      for (Node& node : body.nodes) {
        std::ranges::replace(node.inputs, port.name, name);
        std::ranges::replace(node.outputs, port.name, name);
      }
      port.name = name;
    }
  }
}

/// Fills the last batch up with zeros, and drops their results.
Model looped(Model fixed, int64_t batch) {
  Draft draft;
  draft.model.initializers = std::move(fixed.initializers);
  Graph& graph = draft.model.graph;
  graph = {.inputs = fixed.graph.inputs, .outputs = fixed.graph.outputs};
  draft.begin("/batch");
  const std::string samples = add_batch_size(draft, graph.inputs.at(0));
  const std::string lacking =
      draft.add("Mod", {draft.add("Neg", {samples}), draft.integers({batch})});
  Names batches;
  for (Port& input : graph.inputs) {
    Integers last_samples(2 * input.shape.size());
    last_samples[input.shape.size()] = 1;
    const std::string pads = draft.add("Mul", {lacking, draft.integers(last_samples)});
    Shape stacked = input.shape;
    stacked.insert(stacked.begin(), -1);
    batches.push_back(
        draft.add("Reshape", {draft.add("Pad", {input.name, pads}), draft.integers(stacked)}));
    input.shape[0] = any_batch;
  }
  rename_ports(fixed.graph);
  const Names results =
      draft.add_with_outputs(graph.outputs.size(), "Scan", batches,
                             {{"body", std::make_shared<const Graph>(std::move(fixed.graph))},
                              {"num_scan_inputs", std::ssize(batches)}});
  for (size_t i = 0; i < results.size(); ++i) {
    Port& output = graph.outputs[i];
    output.shape[0] = -1;
    const std::string joined = draft.add("Reshape", {results[i], draft.integers(output.shape)});
    const Names inputs{joined, draft.integers({0}), samples, draft.integers({0})};
    graph.nodes.push_back({"Slice", inputs, {output.name}});
    output.shape[0] = any_batch;
  }
  return std::move(draft.model);
}

}  // namespace

BatchedModel for_any_batch(const ModelForBatch& model_for, int64_t known_batch) {
  for (const Probes& sizes : probe_sets) {
    if (std::optional<Model> model = generalise(model_for, sizes)) return {std::move(*model)};
  }
  // The smaller the batch, the less is wasted on filling the last one up.
  for (const int64_t batch : {1, 2}) {
    if (auto model = if_allowed(model_for, batch)) return {looped(std::move(*model), batch), batch};
  }
  return {looped(model_for(known_batch), known_batch), known_batch};
}

}  // namespace convoy::onnx
