// The Network that a job file names as a PyTorch module.
#include "module_network.h"

#include <algorithm>
#include <utility>

#include "convoy/ops/tensor.h"
#include "sample_mixing.h"
#include "submodules.h"

namespace convoy {
namespace {

const pt2::TensorMeta& meta_of_argument(const ModuleSpec& module, size_t index) {
  const pt2::Program& program = module.archive->program();
  return program.graph.tensors.at(program.inputs.at(index).value);
}

Shape without_batch(const Shape& shape) {
  return shape.empty() ? shape : Shape(shape.begin() + 1, shape.end());
}

Shape with_channels_first(Shape shape) {
  if (shape.size() > 2) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

/// Whether the export allows that shape, whatever its batch.
bool export_allows(const pt2::TensorMeta& meta, const Shape& shape) {
  if (meta.shape.size() != shape.size()) return false;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if (shape[axis] != meta.shape[axis] && !meta.is_symbolic[axis]) return false;
  }
  return true;
}

Shape without_ones(const Shape& shape) {
  return filtered(without_batch(shape), [](int64_t extent) { return extent != 1; });
}

/// What to do about data of the shape `given`, where the module was exported for `wanted`.
std::string fix_for_argument(const Shape& given, const Shape& wanted, bool is_tokens,
                             bool has_channels) {
  std::string export_again = "export the module with an example of the data's shape";
  if (is_tokens && wanted.size() == 2) {
    return fmt::format("set task.sequence_length = {}, or {}", wanted[1], export_again);
  }
  if (!has_channels) return export_again;
  if (given.size() > 2 && without_batch(with_channels_first(wanted)) == without_batch(given)) {
    return "convoy gives the channels first, so permute them in forward(), and " + export_again;
  }
  if (given.size() > 2 && wanted.size() == 2) {
    return "flatten the input in forward(), and " + export_again;
  }
  if (given.size() != wanted.size() || given.size() < 3) return export_again;
  if (given[1] == 1 && wanted[1] == 3)
    return "set grey_to_rgb = true under [data], or " + export_again;
  if (given[1] != wanted[1]) return "convert the data with other --channels, or " + export_again;
  return fmt::format(
      "bring the data to {} with convert's --size, or with a crop or a patch under [data], or {}",
      format_shape({wanted.begin() + 2, wanted.end()}), export_again);
}

std::string format_sample(const Shape& shape) {
  return shape.size() < 2 ? "single numbers" : "samples of " + format_shape(without_batch(shape));
}

void list_state_dict(Builder& builder, const pt2::Program& program) {
  for (const auto& [value, tensor] : program.stored) {
    if (tensor.is_persistent) builder.note_tensor(builder.use.prefix + tensor.name);
  }
}

class ModuleNetwork : public Network {
 public:
  explicit ModuleNetwork(NetworkSpec& spec)
      : spec_(spec), program_(spec.module->archive->program()), parts_(spec) {}

  NetworkOutput apply(Builder& builder, const NetworkInputs& inputs,
                      const NetworkSetting& setting) override {
    main_result_of(spec_);  // A module with its own loss is told so before its arguments matter.
    if (setting.is_causal && spec_.trains_batch_norm) {
      refuse_module(spec_,
                    "batch norm averages over the text, and so would show a language model the "
                    "tokens that follow; use layer norm");
    }
    if (!builder.is_training()) warn_if_samples_mix();
    const Shape input = builder.type(inputs.at("input")).shape;
    return output_of_module(builder, spec_, run(builder, inputs, {}), input, setting);
  }

  ValueId features(Builder& builder, const NetworkInputs& inputs,
                   const std::string& layer) override {
    if (layer.empty()) return before_head(builder, inputs);
    if (!is_among(layer, program_.modules)) {
      const std::string nearest = nearest_word(layer, program_.modules);
      throw InputError("the classifier has no submodule '{}'; {}", layer,
                       nearest.empty() ? "give a path from named_modules()"
                                       : fmt::format("did you mean '{}'?", nearest));
    }
    const aten::Tensor result = run(builder, inputs, {.last_module = layer}).at(0).tensor;
    // Tokens have their features last already.
    const bool is_map = result.rank() == builder.type(inputs.at("input")).shape.size();
    return is_map ? result.value(builder, aten::channels_last(result.rank()))
                  : result.value(builder);
  }

  bool has_layer(const std::string& name) const override { return is_among(name, parts_.paths()); }

  std::vector<NamedLayer> layers() const override { return parts_.layers(); }

  std::optional<int64_t> input_width() const override {
    return element_count(sample_shape_of(*spec_.module));
  }

  void refuse_output(const std::string& /*prefix*/, const std::string& problem) override {
    // The fix that follows the semicolon is one for a list of layers.
    const bool is_of_shape = contains(problem, " ends in ");
    refuse_module(spec_, is_of_shape
                             ? fmt::format("{}; change the end of the module, and export it again",
                                           problem.substr(0, problem.find("; ")))
                             : problem);
  }

 private:
  void warn_if_samples_mix() const {
    const std::string place =
        aten::where_samples_mix(*spec_.module->archive, main_result_of(spec_));
    if (place.empty()) return;
    warn_once_of_module(fmt::format(
        "in {}, {} combines samples even in evaluation, so scores and predictions depend on the "
        "batch, and on the padding that fills the last one. If that is not meant, check its dim, "
        "batch_first or track_running_stats",
        spec_.module->file.filename(), place));
  }

  /// What the last linear layer reads.
  ValueId before_head(Builder& builder, const NetworkInputs& inputs) {
    const std::string head = parts_.last_linear();
    if (head.empty()) throw InputError("the classifier ends in no linear layer; name a 'layer'");
    const size_t first = builder.program().nodes().size();
    const int64_t samples = builder.type(inputs.at("input")).shape[0];
    run(builder, inputs, {});
    const VariableId weight = builder.find_variable(builder.use.prefix + head);
    ValueIds parts;
    for (const Node& node : std::span(builder.program().nodes()).subspan(first)) {
      if (node.op->name() != "dense") continue;
      const Value& matrix = builder.program().values()[node.inputs[1]];
      if (matrix.source == Value::Source::variable && matrix.index == weight) {
        parts.push_back(node.inputs[0]);
      }
    }
    if (parts.empty()) throw InputError("the classifier ends in no linear layer; name a 'layer'");
    const ValueId all = parts.size() > 1 ? builder.apply(ops::concat(0), parts) : parts[0];
    return builder.type(all).shape[0] == samples
               ? all
               : builder.apply(ops::slice(0, {0, samples}), {all});
  }

  /// A module that looks labels up in a table takes them as integers, and not as one-hot vectors.
  aten::Tensor side_argument(Builder& builder, size_t index, ValueId value) const {
    const Node* source = builder.program().producer(value);
    if (meta_of_argument(*spec_.module, index).scalar == pt2::Scalar::integer &&
        source != nullptr && source->op->name() == "one_hot") {
      value = source->inputs[0];
    }
    return module_argument(builder, spec_, index, value, false);
  }

  aten::Tensors arguments(Builder& builder, const NetworkInputs& inputs) const {
    const ValueId input = inputs.at("input");
    const bool is_text = builder.type(input).dtype == DType::i32;
    aten::Tensors tensors{module_argument(builder, spec_, 0, input, !is_text)};
    for (const SideInput& side : spec_.side_inputs) {
      if (!side.before.empty()) {
        throw JobError(
            "{}: [task]: a module takes '{}' as an argument of forward(); remove 'before'",
            side.origin, side.name);
      }
      if (tensors.size() == program_.inputs.size()) {
        refuse_module(spec_,
                      fmt::format("the task also gives the network '{}', but forward() has no "
                                  "argument for it; add one, and export the module again",
                                  side.name));
      }
      tensors.push_back(side_argument(builder, tensors.size(), inputs.at(side.name)));
    }
    for (const pt2::Port& port : std::span(program_.inputs).subspan(tensors.size())) {
      if (!is_text || port.name != "attention_mask") refuse_argument(port);
      // Padding only follows the tokens that count, which a causal model computes without it.
      tensors.push_back(
          aten::full(tensors[0].shape(), 1, program_.graph.tensors.at(port.value).scalar));
    }
    return tensors;
  }

  [[noreturn]] void refuse_argument(const pt2::Port& port) const {
    refuse_module(spec_, fmt::format("this task has nothing for forward()'s argument '{}'; export "
                                     "the module without it, or return the loss from forward() and "
                                     "set type = \"module\" under [task]",
                                     port.name));
  }

  /// Outside training no sample should depend on another, so any number can pass through a module
  /// in runs of a size that its export allows.
  std::vector<aten::NamedTensor> run(Builder& builder, const NetworkInputs& inputs,
                                     const aten::PassSetting& setting) const {
    const aten::Tensors all = arguments(builder, inputs);
    const Range allowed = spec_.module->micro_batches;
    const int64_t samples = all[0].size(0);
    const int64_t size = std::clamp(samples, allowed.begin, allowed.end - 1);
    if (size == samples || builder.is_training())
      return add_module_pass(builder, spec_, all, setting);
    std::vector<aten::NamedTensor> joined;
    for (int64_t first = 0; first < samples; first += size) {
      const Range part{first, std::min(first + size, samples)};
      const aten::Tensors padded = transformed(all, [&](const aten::Tensor& whole) {
        return aten::pad(aten::slice(whole, 0, part), 0, 0, size - part.size());
      });
      std::vector<aten::NamedTensor> results = add_module_pass(builder, spec_, padded, setting);
      for (size_t i = 0; i < results.size(); ++i) {
        aten::Tensor& own = results[i].tensor;
        if (own.rank() == 0 || own.size(0) != size) continue;
        own = aten::slice(own, 0, {0, part.size()});
        if (first > 0) own = aten::concat({joined[i].tensor, own}, 0);
      }
      joined = std::move(results);
    }
    return joined;
  }

  NetworkSpec& spec_;
  const pt2::Program& program_;
  Submodules parts_;
};

}  // namespace

Shape sample_shape_of(const ModuleSpec& module) {
  Shape shape = without_batch(meta_of_argument(module, 0).shape);
  if (!shape.empty()) std::rotate(shape.begin(), shape.begin() + 1, shape.end());
  return shape;
}

aten::Tensor module_argument(Builder& builder, const NetworkSpec& network, size_t index,
                             ValueId value, bool has_channels) {
  const ModuleSpec& module = *network.module;
  const pt2::TensorMeta& meta = meta_of_argument(module, index);
  const std::string& name = module.archive->program().inputs[index].name;
  const TensorType type = builder.type(value);
  const bool is_integer = type.dtype == DType::i32;
  if (has_channels && meta.scalar != pt2::Scalar::real) {
    refuse_module(network,
                  fmt::format("{} takes '{}' as {}, but the task gives real numbers; export "
                              "it with an example of float32",
                              module.file, name, meta.dtype));
  }
  const size_t rank = type.shape.size();
  const Shape shape = has_channels ? with_channels_first(type.shape) : type.shape;
  const aten::Order order =
      has_channels && rank > 2 ? aten::channels_last(rank) : plain_order(rank);
  aten::Tensor tensor(builder, value, shape, order,
                      is_integer ? pt2::Scalar::integer : pt2::Scalar::real);
  if (tensor.scalar() != meta.scalar) tensor = aten::to(tensor, meta.scalar);
  if (export_allows(meta, shape)) {
    if (without_batch(shape) == without_batch(meta.shape)) return tensor;
    warn_once_of_module(fmt::format(
        "{} was exported with {} as '{}', and gets {}. If forward() branches on whether a size "
        "divides "
        "evenly, it still takes the example's branch; export it with the job's size to be sure",
        module.file.filename(), format_sample(meta.shape), name, format_sample(shape)));
    return tensor;
  }
  // A generator takes its noise as an image of one pixel, say, or a grey image has no channel axis.
  if (!meta.shape.empty() && meta.shape.size() != rank &&
      without_ones(meta.shape) == without_ones(shape)) {
    Shape own = meta.shape;
    own[0] = shape[0];
    return aten::reshape(tensor, own);
  }
  const bool is_tokens = is_integer && index == 0 && builder.program().reads(field::tokens);
  refuse_module(network,
                fmt::format("{} was exported for {} as '{}', but the job gives it {}{}; {}",
                            module.file, format_sample(meta.shape), name, format_sample(shape),
                            has_channels && rank > 2 ? ", channels first" : "",
                            fix_for_argument(shape, meta.shape, is_tokens, has_channels)));
}

std::vector<aten::NamedTensor> add_module_pass(Builder& builder, const NetworkSpec& network,
                                               const aten::Tensors& inputs,
                                               aten::PassSetting setting) {
  const pt2::ArchivePtr& archive = network.module->archive;
  const Submodules parts(network);
  std::map<std::string, aten::ModuleTreatment> known;
  setting.treatment = [&](const std::string& path) {
    if (!known.contains(path)) known[path] = parts.treatment(path);
    return known[path];
  };
  // A module's recurrent layers start from the state that its forward() gives them.
  const int64_t state_period = std::exchange(builder.state_period, 0);
  try {
    if (builder.is_training()) aten::require_trainable(*archive, setting.draws_in_evaluation);
    std::vector<aten::NamedTensor> results = aten::add_pass(builder, archive, inputs, setting);
    list_state_dict(builder, archive->program());
    builder.state_period = state_period;
    builder.use.layer = {};
    return results;
  } catch (const JobError&) {
    throw;
  } catch (const InputError& error) {
    // The user knows the file by the job's name for it, and not by that of a run's copy.
    refuse_module(network, replace_all(error.what(), archive->path().string(),
                                       network.module->file.string()));
  }
}

std::unique_ptr<Network> open_module_network(NetworkSpec& network) {
  return std::make_unique<ModuleNetwork>(network);
}

}  // namespace convoy
