#include <algorithm>

#include "convoy/plan/plan.h"
#include "convoy/plan/rewrites.h"

namespace convoy {
namespace {

/// It lowers to no commands, since the executor makes the copy.
class TransferOp : public Op {
 public:
  explicit TransferOp(bool to_host) : to_host_(to_host) {}
  std::string name() const override { return to_host_ ? "download" : "upload"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return inputs; }
  OpTraits traits() const override { return {.is_transfer = true}; }
  void lower(Lowering& /*at*/) const override {}

 private:
  bool to_host_;
};

bool can_move(const Variable& variable) {
  return has_own_chunks(variable) &&
         (variable.is_parameter() || variable.role == Variable::Role::constant);
}

class HostRewrite {
 public:
  HostRewrite(Program& program, const std::vector<Variable>& variables) : program_(program) {
    for (ValueId id = 0; id < std::ssize(program.values()); ++id) {
      Value& value = program.value(id);
      if (value.source == Value::Source::variable)
        value.on_host = variables[value.index].is_on_host();
    }
    for (const Contribution& contribution : program.written_to_sums()) {
      program.value(contribution.value).on_host = variables[contribution.variable].is_on_host();
    }
  }

  void add(Node node) {
    const auto is_on_host = [&](ValueId id) { return program_.value(id).on_host; };
    const bool runs_on_host =
        node.op->traits().is_lookup &&
        (std::ranges::any_of(node.inputs, is_on_host) || is_on_host(node.outputs[0]));
    for (ValueId& input : node.inputs) {
      if (is_on_host(input) == runs_on_host) continue;
      const ValueId copy = add_twin(input);
      program_.append(transfer(input, copy, node));
      input = copy;
    }
    std::vector<Node> deliveries;
    for (ValueId& output : node.outputs) {
      if (is_on_host(output) == runs_on_host) continue;
      const ValueId own = add_twin(output);
      deliveries.push_back(transfer(own, output, node));
      output = own;
    }
    program_.append(std::move(node));
    for (Node& delivery : deliveries) program_.append(std::move(delivery));
  }

 private:
  /// A value of the same type in the other memory.
  ValueId add_twin(ValueId id) {
    return program_.add_value({.type = program_.type(id), .on_host = !program_.value(id).on_host});
  }

  Node transfer(ValueId from, ValueId to, const Node& owner) {
    return {std::make_shared<TransferOp>(program_.value(to).on_host),
            {from},
            {to},
            owner.layer,
            owner.is_backward};
  }

  Program& program_;
};

}  // namespace

std::vector<VariableId> find_movable(const Graph& graph) {
  std::vector<VariableId> ids;
  for (VariableId id = 0; id < std::ssize(graph.variables); ++id) {
    const Variable& variable = graph.variables[id];
    if (can_move(variable) && !variable.residence.requested) ids.push_back(id);
  }
  std::ranges::stable_sort(ids, std::greater(),
                           [&](VariableId id) { return element_count(graph.variables[id].shape); });
  return ids;
}

void place_on_host(Graph& graph, const std::vector<VariableId>& chosen) {
  constexpr auto host = Residence::Kind::host;
  for (Variable& variable : graph.variables) {
    if (can_move(variable) && variable.residence.requested == host) variable.residence.kind = host;
  }
  for (const VariableId id : chosen) graph.variables.at(id).residence.kind = host;
  for (Variable& variable : graph.variables) {
    if (variable.source == no_variable) continue;
    variable.residence.kind = graph.variables[variable.source].residence.kind;
  }
  if (std::ranges::none_of(graph.variables, &Variable::is_on_host)) return;
  for (Program* program : graph.programs()) {
    HostRewrite rewrite(*program, graph.variables);
    for (Node& node : program->take_nodes()) rewrite.add(std::move(node));
  }
}

}  // namespace convoy
