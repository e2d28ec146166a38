#include "bound_program.h"

#include "convoy/graph/lowering.h"
#include "convoy/graph/views.h"
#include "convoy/kernels/elementwise.h"

namespace convoy {
namespace {

std::byte* address_of_variable(const Rank& rank, const Value& value) {
  const Variable& variable = rank.graph.variables[value.index];
  if (variable.is_mapped()) {
    return const_cast<std::byte*>(variable.residence.address) +
           byte_count({value.first}, variable.dtype);
  }
  const Rank& home = rank.memory(value.on_host);
  return home.bytes(home.plan.offset_of_variable(value));
}

}  // namespace

BoundProgram::BoundProgram(const Rank& rank, const Program& program, const ProgramPlan& plan,
                           size_t lane, size_t turn)
    : rank_(rank), program_(program), plan_(plan), lane_(lane) {
  for (const Value& value : program.values()) {
    addresses_.push_back(value.source == Value::Source::variable
                             ? address_of_variable(rank, value)
                             : place(plan.value_offsets[addresses_.size()], value.on_host));
  }
  for (const Contribution& contribution : program.written_to_sums()) {
    const Rank& home = rank.memory(program.values()[contribution.value].on_host);
    addresses_[contribution.value] =
        home.bytes(home.plan.lanes.at(lane).slots.at(turn).sums,
                   home.plan.flat.floats_of(contribution, program).begin);
  }
  for (const Node& node : program.nodes()) {
    if (const auto offset = shared_view_offset(program, node)) {
      addresses_[node.outputs[0]] = addresses_[node.inputs[0]] + *offset;
    } else if (updates_variable(program, node)) {
      addresses_[node.outputs[0]] = addresses_[node.inputs[0]];
    }
  }
}

std::byte* BoundProgram::place(int64_t offset, bool on_host) const {
  if (offset == not_placed) return nullptr;
  const Rank& home = rank_.memory(on_host);
  return home.bytes(home.plan.lanes.at(lane_).activations + offset);
}

Routine BoundProgram::prepare(Range nodes) const {
  Routine routine(rank_);
  std::vector<Command> commands;  // of a run of nodes on the device
  const auto end_run = [&] {
    routine.add(commands);
    commands.clear();
  };
  for (int64_t index = nodes.begin; index < nodes.end; ++index) {
    const Node& node = program_.nodes()[index];
    if (shared_view_offset(program_, node)) continue;
    const Value& result = program_.values()[node.outputs[0]];
    if (node.op->traits().is_transfer) {
      end_run();
      std::byte* from = address_of(node.inputs[0]);
      std::byte* to = address_of(node.outputs[0]);
      if (result.on_host) routine.add_download(to, from, result.type.bytes());
      if (!result.on_host) routine.add_upload(to, from, result.type.bytes());
      continue;
    }
    Lowering lowering(program_, node, rank_.engine.model(), addresses_,
                      place(plan_.workspace_offsets[index], result.on_host));
    node.op->lower(lowering);
    if (result.on_host) {
      end_run();
      routine.add(lowering.commands(), true);
    } else {
      commands.insert(commands.end(), lowering.commands().begin(), lowering.commands().end());
    }
  }
  end_run();
  return routine;
}

Routine BoundProgram::prepare_all() const {
  Routine routine = prepare({0, std::ssize(program_.nodes())});
  std::vector<Command> copies;
  for (const Carry& carry : program_.carries()) {
    const kernels::CopyColumns copy{.x = reinterpret_cast<float*>(address_of(carry.next)),
                                    .y = reinterpret_cast<float*>(address_of(carry.feed))};
    copies.emplace_back(map_command(copy, 1, program_.type(carry.feed).elements())).label =
        "the carried state";
  }
  routine.add(copies);
  return routine;
}

}  // namespace convoy
