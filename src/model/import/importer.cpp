#include "importer.h"

#include "convoy/base/input_limits.h"
#include "symbols.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

const char* name_of_kind(Scalar scalar) {
  if (scalar == Scalar::real) return "floats";
  return scalar == Scalar::integer ? "integers" : "booleans";
}

/// Symbolic extents may differ from the example's, unless `is_example`.
bool has_recorded_shape(const Shape& shape, const pt2::TensorMeta& meta, bool is_example) {
  if (shape.size() != meta.shape.size()) return false;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_symbolic = i < meta.is_symbolic.size() && meta.is_symbolic[i];
    const bool is_free = is_symbolic && (!is_example || meta.shape[i] == 0);
    if (!is_free && shape[i] != meta.shape[i]) return false;
  }
  return true;
}

/// forward() may branch on a size, and the export then holds only for one side of the branch.
void require_exported_range(const pt2::Port& input, const Shape& shape) {
  for (size_t axis = 1; axis < std::min(shape.size(), input.extents.size()); ++axis) {
    const Range allowed = input.extents[axis];
    if (shape[axis] >= allowed.begin && shape[axis] < allowed.end) continue;
    throw InputError(
        "'{}' was exported for {} to {} on axis {}, but the job gives it {}; export the module "
        "with an example of that shape",
        input.name, allowed.begin, allowed.end - 1, axis, format_shape(shape));
  }
}

/// The same tensor without its memo, whose values the end of a pass may drop.
Tensor without_memo(const Tensor& x) {
  Tensor::Parts parts = derived_from(x);
  if (!x.is_constant()) parts.source = [value = parts.source()] { return value; };
  return tensor_of(parts);
}

}  // namespace

Importer::Importer(Builder& builder, const pt2::ArchivePtr& archive, const pt2::Program& program,
                   const FlatGraph& graph, const PassSetting& setting, bool is_derived)
    : builder_(builder),
      program_(program),
      graph_(graph),
      setting_(setting),
      is_derived_(is_derived),
      written_(written_inputs(graph, program)),
      state_(builder, archive, program, setting, written_),
      memory_([this](const Step& step) -> Tensors {
        return step.row->apply({*this, step.node});
      }) {}

std::vector<NamedTensor> Importer::run(const Tensors& inputs) {
  const FoldingBudget budget;
  const LayerTreatment outer = builder_.use.layer;
  const size_t first_node = builder_.program().nodes().size();
  define_inputs(inputs);
  for (const Step& step : graph_.steps) import_step(step);
  builder_.use.layer = outer;
  builder_.note_folded(budget.peak());
  return failures == nullptr || failures->empty() ? finish(first_node) : std::vector<NamedTensor>{};
}

void Importer::define_inputs(const Tensors& inputs) {
  if (inputs.size() != program_.inputs.size()) {
    throw InputError("forward() takes {} tensors, but was given {}", program_.inputs.size(),
                     inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const pt2::Port& port = program_.inputs[i];
    const pt2::TensorMeta& meta = graph_.tensors.at(port.value);
    if (!has_recorded_shape(inputs[i].shape(), meta, false)) {
      throw InputError(
          "'{}' was exported as {}, but the job gives it {}; export the module with an example of "
          "that shape",
          port.name, format_shape(meta.shape), format_shape(inputs[i].shape()));
    }
    if (!batch_size_ && inputs[i].rank() > 0) batch_size_ = inputs[i].size(0);
    if (inputs[i].shape() != meta.shape) require_exported_range(port, inputs[i].shape());
    has_example_sizes_ &= inputs[i].shape() == meta.shape;
    memory_.define(port.value, to(without_memo(inputs[i]), meta.scalar));
  }
  for (const auto& [name, number] : program_.fixed) memory_.define_number(name, number);
  std::map<std::string, std::string> inputs_by_owner;
  for (const auto& entry : program_.stored) {
    const pt2::StoredTensor& stored = entry.second;
    const auto [first, is_new] =
        inputs_by_owner.emplace(stored.owner.empty() ? stored.name : stored.owner, entry.first);
    if (is_new) {
      memory_.define(
          entry.first, [this, &stored] { return state_.tensor(stored); }, stored.requires_grad);
    } else {
      memory_.define_twin(entry.first, first->second);
    }
  }
}

void Importer::import_step(const Step& step) {
  const pt2::Node& node = step.node;
  const auto is_lost = [&](const std::string& value) { return lost_.contains(value); };
  const bool reads_lost = !lost_.empty() && std::ranges::any_of(values_read_by(node), is_lost);
  if (reads_lost) {
    for (const std::string& value : values_made_by(node)) lost_.insert(value);
  }
  try {
    if (compute_number(memory_, node)) return;
    if (step.row == nullptr) throw InputError("convoy lacks this op");
    if (!reads_lost) return apply_row(step);
  } catch (const InputError& error) {
    if (failures == nullptr) throw NodeError(node, error.what());
    const bool is_about_numbers = reads_lost && graph_.meta(first_value(node)) == nullptr;
    if (!is_about_numbers && node.op != "sym_size") {
      failures->push_back(NodeError(node, error.what()).unsupported);
    }
  }
  define_placeholders(step);
}

void Importer::apply_row(const Step& step) {
  const pt2::Node& node = step.node;
  const std::vector<std::string> names = values_made_by(node);
  enter_module(node);
  const Tensors results = step.row->apply({*this, node});
  if (std::ssize(builder_.program().nodes()) > input_limit::program_nodes) {
    throw InputError("the job is over the limit of {} operations", input_limit::program_nodes);
  }
  if (step.writes && !results.empty()) {
    memory_.write(first_value(node), results[0], !step.is_without_gradient);
    if (!names.empty()) memory_.define_twin(names[0], first_value(node));
    return;
  }
  for (size_t i = 0; i < names.size(); ++i) {
    // A row may leave a by-product empty, where it gives later results.
    const pt2::TensorMeta* meta = graph_.meta(names[i]);
    if (i >= results.size() || (i > 0 && results[i].elements() == 0 && meta != nullptr &&
                                !step.is_view && element_count(meta->shape) > 0)) {
      memory_.define(names[i], [&node, i]() -> Tensor {
        throw InputError("it reads result {} of {}, which convoy does not compute", i,
                         describe(node));
      });
    } else if (step.is_view) {
      memory_.define_view(names[i], checked(results[i], names[i]), step, i);
    } else {
      memory_.define(names[i], checked(results[i], names[i]), !step.is_without_gradient);
    }
  }
}

Tensor Importer::checked(const Tensor& result, const std::string& name) const {
  const pt2::TensorMeta* meta = graph_.meta(name);
  if (meta == nullptr) return result;
  if (meta->dtype.starts_with("complex")) throw InputError("convoy has no complex numbers");
  if (has_recorded_shape(result.shape(), *meta, has_example_sizes_) &&
      result.scalar() <= meta->scalar) {
    return to(result, meta->scalar);
  }
  throw InputError("convoy's form of it gives {} of {}, where the export has {} of {}",
                   name_of_kind(result.scalar()), format_shape(result.shape()),
                   name_of_kind(meta->scalar), format_shape(meta->shape));
}

void Importer::define_placeholders(const Step& step) {
  for (const std::string& name : values_made_by(step.node)) {
    const pt2::TensorMeta* meta = graph_.meta(name);
    if (meta == nullptr || element_count(meta->shape) == 0 || meta->dtype.starts_with("complex")) {
      lost_.insert(name);
      continue;
    }
    const Order order = plain_order(meta->shape.size());
    const ValueId zeros = builder_.apply(ops::fill(arranged(meta->shape, order), 0), {});
    memory_.define(name, Tensor(builder_, zeros, meta->shape, order, meta->scalar));
  }
}

/// A layer is a run of nodes of one module. Each node of the outermost module is one of its own.
/// Later runs of a module are named as PyTorch names repeated calls: "relu@1".
void Importer::enter_module(const pt2::Node& node) {
  builder_.use.layer = state_.treatment(node.module).layer;
  if (layer_ != nullptr && layer_->module == node.module && !node.module.empty()) return;
  end_layer();
  layer_ = &node;
  layer_start_ = builder_.program().nodes().size();
  const std::string name =
      builder_.use.prefix + (node.module.empty() ? plain_op(node) : node.module);
  const int64_t earlier = layer_counts_[name];
  builder_.program().begin_layer(earlier == 0 ? name : fmt::format("{}@{}", name, earlier));
  layer_count_ = &layer_counts_[name];
}

void Importer::end_layer() {
  const std::vector<Node>& nodes = builder_.program().nodes();
  if (layer_ == nullptr || nodes.size() == layer_start_) return;
  const std::string& type = layer_->module_class;
  builder_.end_layer(nodes.back().layer,
                     layer_->module.empty() ? "function" : type.substr(type.rfind('.') + 1),
                     nodes.back().outputs[0]);
  layer_start_ = nodes.size();
  ++*layer_count_;
}

void Importer::keep_writes() {
  for (const std::string& input : written_) {
    const pt2::StoredTensor& stored = program_.stored.at(input);
    const auto result = program_.mutations.find(stored.name);
    if (result == program_.mutations.end()) {
      state_.keep(stored, memory_.read(input));
    } else if (!setting_.last_module) {
      state_.keep(stored, expand(memory_.read(result->second), stored.meta.shape));
    }
  }
}

std::vector<NamedTensor> Importer::finish(size_t first_node) {
  std::vector<NamedTensor> results;
  ValueIds needed;
  for (const pt2::Port& port : graph_.outputs) {
    const Tensor result = without_memo(memory_.read(port.value));
    if (!result.is_constant()) needed.push_back(result.parts().source());
    results.push_back({port.name, result});
  }
  if (!setting_.last_module) state_.declare_unused();
  end_layer();
  keep_writes();
  for (const Contribution& fault : builder_.program().contributions())
    needed.push_back(fault.value);
  builder_.drop_unused(first_node, needed);
  return results;
}

}  // namespace convoy::aten
