#include "convoy/model/builder.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "convoy/base/hash.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/update_rules.h"

namespace convoy {
namespace {

/// Returns the gradient of each of the `parameters` that has one. Each is a value of its own, since
/// it will lie in its parameter's place among the sums, and a sum hands both its terms the same.
std::map<ValueId, ValueId> own_gradients(Program& program, const ValueIds& parameters,
                                         const ValueIds& found) {
  std::map<ValueId, ValueId> gradients;
  std::set<ValueId> taken;
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == no_value) continue;
    gradients[parameters[i]] =
        taken.insert(found[i]).second
            ? found[i]
            : program.apply(ops::reshape(program.type(found[i]).shape), {found[i]});
  }
  return gradients;
}

ValueId gradient_or_zeros(Program& program, const std::map<ValueId, ValueId>& gradients,
                          ValueId parameter) {
  if (gradients.contains(parameter)) return gradients.at(parameter);
  return program.apply(ops::fill(program.type(parameter).shape, 0), {});
}

}  // namespace

Builder::Builder(Graph& graph, Mode mode, uint64_t seed) : graph_(graph), mode_(mode), seed_(seed) {
  VariableId id = 0;
  for (const Variable& variable : graph.variables) variables_[variable.name] = id++;
}

VariableId Builder::declare(Variable variable) {
  const auto next = static_cast<VariableId>(graph_.variables.size());
  const auto [entry, is_new] = variables_.emplace(variable.name, next);
  if (is_new) {
    variable.residence.requested = use.layer.placement;
    variable.skips_init = use.layer.skips_init;
    variable.lr_scale = use.layer.lr_scale;
    if (use.layer.is_frozen && variable.is_weight()) variable.rule = nullptr;
    if (use.adapt && variable.is_weight()) use.adapt(variable);
    graph_.variables.push_back(std::move(variable));
  } else {
    ensure(graph_.variables[entry->second].shape == variable.shape, "a name has one shape");
  }
  return entry->second;
}

ValueId Builder::read(VariableId variable) {
  if (!reads_.contains(variable)) {
    reads_[variable] = program().read(variable, graph_.variables.at(variable).shape);
  }
  return reads_[variable];
}

ValueId Builder::feed(const Field& field) {
  if (program().reads(field.name)) return program().find_feed(field.name);
  TensorType type{field.shape, field.dtype};
  type.shape.insert(type.shape.begin(), graph_.micro_batch);
  return program().feed(field.name, type);
}

ValueId Builder::slot_info() {
  if (program().reads(step_info_feed)) return program().find_feed(step_info_feed);
  return program().feed(step_info_feed, {{sizeof(kernels::SlotInfo)}, DType::u8});
}

ValueId Builder::labels() {
  return feed({field::label, {}, DType::i32});
}

VariableId Builder::declare_parameter(const std::string& name, const Shape& shape,
                                      Initialiser initialise, Variable::Layout layout) {
  parameters_outside_layers_ = checked_add(parameters_outside_layers_, element_count(shape));
  return declare(
      {name, shape, Variable::Role::parameter, std::move(initialise), use.optimizer, layout});
}

void Builder::mark_unbounded(ValueId value) {
  is_bounded(value);
  is_bounded_[value] = false;
}

bool Builder::is_bounded(ValueId value) {
  const auto is_bounded_input = [&](ValueId input) { return is_bounded_.at(input); };
  for (auto next = static_cast<ValueId>(is_bounded_.size()); next <= value; ++next) {
    const Node* node = program().producer(next);
    is_bounded_.push_back(node == nullptr || node->op->traits().bounds_output ||
                          std::ranges::all_of(node->inputs, is_bounded_input));
  }
  return is_bounded_[value];
}

ValueId Builder::parameter(const std::string& name, const Shape& shape, Initialiser initialise,
                           Variable::Layout layout) {
  return read(declare_parameter(name, shape, std::move(initialise), layout));
}

ValueIds Builder::tiled_parameter(const std::string& name, const Shape& shape,
                                  Initialiser initialise, int64_t tile) {
  declare_parameter(name, shape, std::move(initialise));
  return read_tiles(name, tile);
}

ValueIds Builder::read_tiles(const std::string& name, int64_t tile) {
  const VariableId id = variables_.at(name);
  const Shape& shape = graph_.variables[id].shape;
  ValueIds& tiles = tiles_[id];
  if (!tiles.empty()) return tiles;
  for (int64_t row = 0; row < shape[0]; row += tile) {
    Shape part = shape;
    part[0] = std::min(tile, shape[0] - row);
    tiles.push_back(program().read(id, part, row * (element_count(shape) / shape[0])));
  }
  return tiles;
}

VariableId Builder::statistic(const std::string& name, const Shape& shape, float start, double keep,
                              double take) {
  const VariableId id =
      declare({name, shape, Variable::Role::statistic, constant(start), ops::blend(keep, take)});
  statistics_.emplace(id, Statistic{keep, take});
  return id;
}

void Builder::observe(VariableId statistic, ValueId value) {
  if (!use.moves_statistics) return;
  Statistic& own = statistics_.at(statistic);
  own.observed.push_back(value);
  // A module's buffer is declared before it is known whether anything moves it.
  Variable& variable = graph_.variables[statistic];
  if (!variable.rule && variable.is_weight()) variable.rule = ops::blend(own.keep, own.take);
}

ValueId Builder::last_observed(VariableId statistic) const {
  const auto found = statistics_.find(statistic);
  const bool has_none = found == statistics_.end() || found->second.observed.empty();
  return has_none ? no_value : found->second.observed.back();
}

void Builder::drop_unused(size_t first, const ValueIds& needed) {
  std::set<ValueId> used(needed.begin(), needed.end());
  for (const auto& [id, statistic] : statistics_) {
    used.insert(statistic.observed.begin(), statistic.observed.end());
  }
  std::vector<Node> nodes = program().take_nodes();
  std::vector<bool> is_kept(nodes.size(), true);
  for (size_t i = nodes.size(); i-- > first;) {
    is_kept[i] = std::ranges::any_of(nodes[i].outputs, [&](ValueId y) { return used.contains(y); });
    if (is_kept[i]) used.insert(nodes[i].inputs.begin(), nodes[i].inputs.end());
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_kept[i]) program().append(std::move(nodes[i]));
  }
}

/// Two passes give keep^2 * old + take * (keep * first + second), and so on.
void Builder::contribute_statistics() {
  for (const auto& [id, statistic] : statistics_) {
    const ValueIds& observed = statistic.observed;
    if (observed.empty()) continue;
    ValueId total = observed[0];
    for (size_t pass = 1; pass < observed.size(); ++pass) {
      total =
          apply(ops::weighted_sum(static_cast<float>(statistic.keep), 1), {total, observed[pass]});
      phase_.rules[id] = ops::blend(std::pow(statistic.keep, pass + 1), statistic.take);
    }
    program().contribute(id, total);
  }
}

void Builder::with_state(const std::string& name, int64_t columns,
                         const std::function<ValueId(ValueId)>& run) {
  const Shape own{graph_.micro_batch, columns};
  if (state_period == 0) {
    run(apply(ops::fill(own, 0), {}));
    return;
  }
  const auto run_from = [&](ValueId kept) {
    return run(apply(ops::recall_state(own[0], state_period), {kept, slot_info()}));
  };
  if (!is_training()) {
    const ValueId kept = program().feed(name, {own});
    program().carry(kept, run_from(kept));
    return;
  }
  const int64_t batch = graph_.slots * graph_.micro_batch;
  const VariableId id =
      declare({name, {batch, columns}, Variable::Role::state, {}, ops::blend(0, 1)});
  const ValueId last = run_from(read(id));
  program().contribute(id, apply(ops::place_state(batch), {last, slot_info()}));
}

ValueId Builder::metric(const Metric& metric, ValueId sum) {
  phase_.metrics.push_back(metric);
  if (!is_training()) {
    program().output(metric.name, sum);
    return sum;
  }
  // A resumed run may log a step before this phase has run again.
  const auto role = phase_.every > 1 ? Variable::Role::state : Variable::Role::metric;
  program().contribute(declare({metric.name, {1}, role, {}, ops::blend(0, 1)}), sum);
  return sum;
}

void Builder::end_layer(const std::string& name, const std::string& type, ValueId output) {
  const int64_t parameters = std::exchange(parameters_outside_layers_, 0);
  if (!is_training() || !use.is_listed) return;
  const Node* source = program().producer(output);
  const ValueId stored =
      source != nullptr && ops::is_tile_join(*source->op) ? source->inputs[0] : output;
  layer_outputs_[graph_.layers.size()] = stored;
  graph_.layers.push_back(
      {name, type, program().type(output), parameters, program().type(stored).bytes()});
}

void Builder::mix_precision(DType half_type) {
  ops::mix_precision(program(), half_type);
  for (const auto& [index, output] : layer_outputs_) {
    const Value& value = program().values()[output];
    const bool is_fused_away = value.source == Value::Source::removed;
    graph_.layers[index].activation_bytes =
        byte_count(value.type.shape, is_fused_away ? half_type : value.type.dtype);
  }
}

uint64_t Builder::random_key(const std::string& purpose) const {
  return hash64(seed_, view + purpose);
}

void Builder::add_gradients(ValueId result, ValueId seed, const std::string& prefix) {
  contribute_statistics();
  ValueIds parameters;
  for (const auto& [id, value] : reads_) parameters.push_back(value);
  for (const auto& [id, tiles] : tiles_) append(parameters, tiles);
  const auto variable_of = [&](ValueId value) { return program().values()[value].index; };
  const auto is_trained = [&](VariableId id) {
    const Variable& variable = graph_.variables[id];
    return variable.is_parameter() && variable.rule && variable.name.starts_with(prefix);
  };
  std::erase_if(parameters, [&](ValueId value) { return !is_trained(variable_of(value)); });
  const std::map<ValueId, ValueId> gradients = own_gradients(
      program(), parameters, differentiate(program(), result, seed, parameters, ops::add()));
  if (gradients.empty()) return;
  for (const auto& [id, value] : reads_) {
    if (is_trained(id) && !tiles_.contains(id))
      program().contribute(id, gradient_or_zeros(program(), gradients, value));
  }
  for (const auto& [id, tiles] : tiles_) {
    if (is_trained(id)) contribute_tiles(id, gradients);
  }
  std::set<VariableId> reached;
  for (const auto& [value, gradient] : gradients) reached.insert(variable_of(value));
  for (const ValueId value : parameters) {
    if (!reached.contains(variable_of(value))) graph_.variables[variable_of(value)].lr_scale = 0;
  }
  ops::fuse_gradients(program());
}

/// The tiles of a tied table get their gradients at the start of the backward pass, and the
/// embedding adds its own at the end. Both write to the sums, so the table needs no further copy.
void Builder::contribute_tiles(VariableId parameter, const std::map<ValueId, ValueId>& gradients) {
  const ValueIds& tiles = tiles_.at(parameter);
  const ValueIds own = transformed(
      tiles, [&](ValueId tile) { return gradient_or_zeros(program(), gradients, tile); });
  const bool is_tied = reads_.contains(parameter) && gradients.contains(reads_[parameter]);
  const ValueIds totals =
      is_tied ? ops::add_lookups_to_tiles(program(), gradients.at(reads_[parameter]), own) : own;
  for (size_t i = 0; i < tiles.size(); ++i) {
    program().contribute(parameter, totals[i], program().values()[tiles[i]].first,
                         is_tied ? own[i] : no_value);
  }
}

}  // namespace convoy
