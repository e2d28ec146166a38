#include "convoy/graph/lowering.h"
#include "convoy/base/text.h"
#include "convoy/device/gpu_attention.h"
#include "convoy/graph/views.h"

namespace convoy {
namespace {

bool is_fused_attention(const Command& command) {
  const auto* attention = std::get_if<AttentionCommand>(&command);
  return attention != nullptr && has_fused_gpu_kernel(*attention);
}

AbridgedCommands list_commands(const Program& program, const DeviceModel& device, bool abridges) {
  const std::vector<std::byte*> no_addresses;
  AbridgedCommands all;
  for (const Node& node : program.nodes()) {
    if (shared_view_offset(program, node)) continue;
    Lowering lowering(program, node, device, no_addresses, nullptr);
    if (abridges) lowering.abridge();
    node.op->lower(lowering);
    append(all.listed, lowering.commands());
    all.omitted += lowering.omitted_commands();
    all.composed += lowering.composed_commands();
    // All the loops of an attention lie in its composed form.
    const bool is_fused = std::ranges::any_of(lowering.commands(), is_fused_attention);
    all.launches +=
        count_launches(lowering.commands()) + (is_fused ? 0 : lowering.omitted_commands());
  }
  return all;
}

}  // namespace

std::byte* CommandList::take_bytes(int64_t bytes) {
  const int64_t offset = workspace_bytes_;
  workspace_pieces_.push_back(bytes);
  workspace_bytes_ = checked_add(offset, round_up(bytes, arena_alignment));
  return workspace_ == nullptr ? nullptr : workspace_ + offset;
}

float* CommandList::take_floats(int64_t count) {
  return reinterpret_cast<float*>(take_bytes(checked_mul(count, sizeof(float))));
}

void CommandList::omit_repeats(size_t first, int64_t times) {
  if (times == 0) return;
  for (const Command& command : std::span(commands_).subspan(first)) {
    omitted_commands_ += times;
    omitted_flops_ += static_cast<double>(times) * flops(command);
  }
}

Lowering::Lowering(const Program& program, const Node& node, const DeviceModel& device,
                   const std::vector<std::byte*>& addresses, std::byte* workspace)
    : CommandList(workspace, fmt::format("layer '{}' ({})", node.layer, node.op->name())),
      program_(program),
      node_(node),
      device_(program.values().at(node.outputs[0]).on_host ? cpu_model() : device),
      addresses_(addresses) {}

std::vector<Command> measure_commands(const Program& program, const DeviceModel& device) {
  return list_commands(program, device, false).listed;
}

AbridgedCommands abridged_commands(const Program& program, const DeviceModel& device) {
  return list_commands(program, device, true);
}

NodeCost cost_of(const Program& program, const Node& node, const DeviceModel& device) {
  if (shared_view_offset(program, node)) return {};
  const std::vector<std::byte*> no_addresses;
  Lowering lowering(program, node, device, no_addresses, nullptr);
  lowering.abridge();
  node.op->lower(lowering);
  NodeCost cost{.workspace_bytes = lowering.workspace_bytes(), .flops = lowering.omitted_flops()};
  for (const Command& command : lowering.commands()) cost.flops += flops(command);
  return cost;
}

}  // namespace convoy
