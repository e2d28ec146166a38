#include "module_state.h"

#include "tensor_parts.h"

namespace convoy::aten {
namespace {

using Role = pt2::StoredTensor::Role;

const std::string& owner_of(const pt2::StoredTensor& stored) {
  return stored.owner.empty() ? stored.name : stored.owner;
}

bool is_in_state_dict(const pt2::StoredTensor& stored) {
  return stored.role == Role::parameter || (stored.role == Role::buffer && stored.is_persistent);
}

/// Adds the parameters that a convolution reads. Subgraphs give their inputs the same names.
void add_filters(const pt2::Graph& graph, const pt2::Program& program,
                 std::set<std::string>& filters) {
  for (const pt2::Node& node : graph.nodes) {
    for (const pt2::NamedArgument& input : node.inputs) {
      if (input.value.graph) add_filters(*input.value.graph, program, filters);
      if (input.name != "weight" || !contains(node.op, "conv")) continue;
      const auto found = program.stored.find(input.value.text);
      if (found == program.stored.end() || found->second.role != Role::parameter) continue;
      if (found->second.meta.shape.size() > 2) filters.insert(owner_of(found->second));
    }
  }
}

/// How a value depends on the micro-batch. The average over micro-batches of one that is a linear
/// function of means over samples is its value for the whole batch.
enum class Dependence { none, linear_in_means, other };

/// The samples lie along the first axis.
bool is_mean_over_samples(const Program& program, const Node& node) {
  if (node.op->name() != "mean") return false;
  const Attributes attributes = node.op->attributes();
  const std::vector<Tree>& axes = attributes.at(0).value.items();
  return axes.empty() || axes[0].integer() == 0 || program.type(node.inputs[0]).shape[0] == 1;
}

Dependence dependence_of(const Program& program, const Node& node,
                         const std::vector<Dependence>& known) {
  std::vector<Dependence> inputs = transformed(node.inputs, [&](ValueId x) { return known[x]; });
  const bool has_fixed_divisor = inputs.size() == 2 && inputs[1] == Dependence::none;
  std::erase(inputs, Dependence::none);
  if (inputs.empty()) return Dependence::none;
  if (is_mean_over_samples(program, node)) return Dependence::linear_in_means;
  const std::string op = node.op->name();
  const bool is_linear =
      (op == "multiply" && inputs.size() == 1) || (op == "divide" && has_fixed_divisor) ||
      is_among(op, {"add", "add_scalar", "add_in_fp32", "subtract", "scale", "negate",
                    "stop_gradient", "reshape", "permute", "expand", "mean"});
  return is_linear ? std::ranges::max(inputs) : Dependence::other;
}

bool can_be_averaged(const Program& program, ValueId value) {
  std::vector<Dependence> known(program.values().size());
  for (const Feed& feed : program.feeds()) known[feed.value] = Dependence::other;
  for (const Node& node : program.nodes()) {
    const Dependence dependence = dependence_of(program, node, known);
    for (const ValueId output : node.outputs) known[output] = dependence;
  }
  return known[value] != Dependence::other;
}

}  // namespace

ModuleState::ModuleState(Builder& builder, pt2::ArchivePtr archive, const pt2::Program& program,
                         const PassSetting& setting, const std::set<std::string>& written)
    : builder_(builder), archive_(std::move(archive)), program_(program), setting_(setting) {
  // A variable has one layout, whichever of the two graphs declares it.
  for (const pt2::Program* each : {&archive_->program(), archive_->evaluation()}) {
    if (each != nullptr) add_filters(each->graph, *each, filters_);
  }
  for (const auto& [input, stored] : program.stored) {
    if (stored.name == owner_of(stored) || !owners_.contains(owner_of(stored))) {
      owners_[owner_of(stored)] = &stored;
    }
    if (written.contains(input)) written_.insert(owner_of(stored));
  }
}

const ModuleTreatment& ModuleState::treatment(const std::string& module) {
  if (!treatments_.contains(module)) {
    treatments_[module] = setting_.treatment ? setting_.treatment(module) : ModuleTreatment{};
  }
  return treatments_.at(module);
}

/// A row freezes the weights that it adapts through the builder.
LayerTreatment ModuleState::treatment_of(const pt2::StoredTensor& stored) {
  const std::string& name = owner_of(stored);
  const size_t dot = name.rfind('.');
  const std::string module = dot == std::string::npos ? "" : name.substr(0, dot);
  const ModuleTreatment& own = treatment(module);
  LayerTreatment layer = treatment(name).layer;
  if (stored.role == Role::parameter) {
    layer.is_frozen |= !stored.requires_grad || (own.lora && builder_.use.layer.is_frozen);
  }
  return layer;
}

Order ModuleState::order_of(const pt2::StoredTensor& stored) const {
  const size_t rank = stored.meta.shape.size();
  return filters_.contains(owner_of(stored)) ? channels_last(rank) : plain_order(rank);
}

Initialiser ModuleState::initialiser(const pt2::StoredTensor& stored) const {
  return [archive = archive_, stored](std::span<float> values) { archive->read(stored, values); };
}

VariableId ModuleState::declare_buffer(const pt2::StoredTensor& stored) {
  const std::string name = builder_.use.prefix + owner_of(stored);
  const Shape shape = arranged(stored.meta.shape, order_of(stored));
  const LayerTreatment outer = std::exchange(builder_.use.layer, treatment_of(stored));
  Variable buffer{name, shape, Variable::Role::statistic};
  buffer.initialise = initialiser(stored);
  const VariableId id = builder_.declare(std::move(buffer));
  builder_.use.layer = outer;
  return id;
}

ValueId ModuleState::value_of(const pt2::StoredTensor& stored) {
  const std::string& owner = owner_of(stored);
  if (values_.contains(owner)) return values_.at(owner);
  if (stored.role != Role::parameter) {
    const VariableId id = declare_buffer(stored);
    // A further pass of the same step goes on from what the one before has written.
    const ValueId written = written_.contains(owner) ? builder_.last_observed(id) : no_value;
    return values_[owner] = written != no_value ? written : builder_.read(id);
  }
  const auto layout = filters_.contains(owner) ? Variable::Layout::filter : Variable::Layout::plain;
  const LayerTreatment outer = std::exchange(builder_.use.layer, treatment_of(stored));
  const ValueId value =
      builder_.parameter(builder_.use.prefix + owner, arranged(stored.meta.shape, order_of(stored)),
                         initialiser(stored), layout);
  builder_.use.layer = outer;
  return values_[owner] = value;
}

Tensor ModuleState::tensor(const pt2::StoredTensor& given) {
  const pt2::StoredTensor& stored = *owners_.at(owner_of(given));
  const pt2::TensorMeta& meta = stored.meta;
  const bool is_real = meta.scalar == Scalar::real;
  const bool is_variable = is_in_state_dict(stored) && element_count(meta.shape) > 0 &&
                           (is_real || written_.contains(owner_of(stored)));
  if (!is_variable) {
    Numbers numbers = new_numbers(meta.shape);
    if (!numbers.empty()) archive_->read(stored, std::span(numbers));
    return {meta.shape, std::move(numbers), meta.scalar};
  }
  const Tensor variable = tensor_of({meta.shape,
                                     meta.shape,
                                     Scalar::real,
                                     order_of(stored),
                                     {},
                                     &builder_,
                                     [this, &stored] { return value_of(stored); },
                                     owner_of(stored)});
  // An average of equal integers may be a rounding away from them.
  return is_real ? variable : map(ops::floor(), {variable + 0.5}, meta.scalar);
}

VariableId ModuleState::statistic(const std::string& name, double keep, double take) {
  const auto found = owners_.find(name);
  if (found == owners_.end() || found->second->role != Role::buffer) {
    throw InputError("its running statistics must be buffers of the state_dict, as they are");
  }
  const pt2::StoredTensor& stored = *found->second;
  declare_buffer(stored);
  statistics_.insert(name);
  return builder_.statistic(builder_.use.prefix + name,
                            arranged(stored.meta.shape, order_of(stored)), 0, keep, take);
}

void ModuleState::keep(const pt2::StoredTensor& stored, const Tensor& now) {
  if (stored.role == Role::parameter) {
    throw InputError(
        "forward() writes to the parameter '{}', which only the optimizer may change; compute a "
        "new tensor from it instead, or make it a buffer if it is a moving average",
        stored.name);
  }
  if (!is_in_state_dict(stored)) {
    throw InputError(
        "forward() writes to '{}', which is not in the state_dict and so would not last; make it a "
        "persistent buffer, or write to a clone",
        stored.name);
  }
  if (!builder_.is_training() || now.elements() == 0 || treatment_of(stored).is_frozen) return;
  if (statistics_.contains(owner_of(stored))) {
    throw InputError("forward() writes to '{}', which a norm moves too", stored.name);
  }
  const Shape shape = arranged(now.shape(), plain_order(now.rank()));
  // A contribution is a value of its own.
  const ValueId value = builder_.apply(ops::in_fp32(ops::stop_gradient()), {now.value(builder_)});
  if (builder_.slots() > 1 && !can_be_averaged(builder_.program(), value)) {
    throw InputError(
        "forward() writes to the buffer '{}', and the micro-batches' average is not what the whole "
        "batch would write; set micro_batch = batch, or update it from means over the samples",
        stored.name);
  }
  const double take = 1 / static_cast<double>(builder_.slots());
  declare_buffer(stored);
  builder_.observe(builder_.statistic(builder_.use.prefix + owner_of(stored), shape, 0, 0, take),
                   value);
}

void ModuleState::declare_unused() {
  for (const std::string& input : program_.graph.inputs) {
    const auto found = program_.stored.find(input);
    if (found == program_.stored.end()) continue;
    const pt2::StoredTensor& stored = *owners_.at(owner_of(found->second));
    if (!is_in_state_dict(stored) || is_batch_counter(stored)) continue;
    if (element_count(stored.meta.shape) == 0) continue;
    if (stored.role == Role::parameter) {
      value_of(stored);
    } else {
      declare_buffer(stored);
    }
  }
}

}  // namespace convoy::aten
