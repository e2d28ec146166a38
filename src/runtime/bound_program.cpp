#include "bound_program.h"

#include "convoy/graph/lowering.h"
#include "convoy/kernels/elementwise.h"

namespace convoy {

BoundProgram::BoundProgram(const Rank& rank, const Program& program, const ProgramPlan& plan,
                           const Lane& lane, int64_t sums)
    : rank_(rank), program_(program), plan_(plan), area_(rank.bytes(lane.activations)) {
  const std::vector<Range>& flat = rank.plan.flat.variables;
  for (const Value& value : program.values()) {
    const bool is_variable = value.source == Value::Source::variable;
    addresses_.push_back(is_variable ? rank.bytes(rank.plan.variables, flat[value.index].begin)
                                     : place(plan.value_offsets[addresses_.size()]));
  }
  for (const Contribution& contribution : program.contributions()) {
    addresses_[contribution.value] = rank.bytes(sums, flat[contribution.variable].begin);
  }
}

std::vector<Command> BoundProgram::commands_of(Range nodes) const {
  std::vector<Command> commands;
  for (int64_t index = nodes.begin; index < nodes.end; ++index) {
    const Node& node = program_.nodes()[index];
    Lowering lowering(program_, node, rank_.engine.model(), addresses_,
                      place(plan_.workspace_offsets[index]));
    node.op->lower(lowering);
    commands.insert(commands.end(), lowering.commands().begin(), lowering.commands().end());
  }
  return commands;
}

const Sequence& BoundProgram::prepare_all() const {
  std::vector<Command> commands = commands_of({0, std::ssize(program_.nodes())});
  for (const Carry& carry : program_.carries()) {
    const kernels::CopyColumns copy{.x = reinterpret_cast<float*>(address_of(carry.next)),
                                    .y = reinterpret_cast<float*>(address_of(carry.feed))};
    commands.emplace_back(map_command(copy, 1, program_.type(carry.feed).elements())).label =
        "the carried state";
  }
  return rank_.engine.prepare(commands);
}

}  // namespace convoy
