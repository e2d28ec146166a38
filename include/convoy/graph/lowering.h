// Turning a node into commands.
#pragma once

#include <algorithm>

#include "convoy/device/device_model.h"
#include "convoy/graph/program.h"

namespace convoy {

/// A list of commands in the making, and the workspace that they take.
class CommandList {
 public:
  /// With a null `workspace` it only measures, and hands out null pointers.
  CommandList(std::byte* workspace, std::string label)
      : workspace_(workspace), label_(std::move(label)) {}

  /// Uninitialised memory that lasts until these commands have run.
  std::byte* take_bytes(int64_t bytes);
  float* take_floats(int64_t count);

  void emit(Command command) { commands_.emplace_back(std::move(command)).label = label_; }

  template <class Kernel>
  void map(const Kernel& kernel, int64_t rows, int64_t columns, int64_t work = 1) {
    emit(map_command(kernel, rows, columns, work));
  }

  /// Calls emit_pass(i) for each i below `count`. All passes must emit commands of the same kinds
  /// and sizes, and take no workspace.
  template <class EmitPass>
  void unroll(int64_t count, const EmitPass& emit_pass) {
    const int64_t emitted = is_abridged_ ? std::min<int64_t>(count, 1) : count;
    const size_t first = commands_.size();
    for (int64_t i = 0; i < emitted; ++i) emit_pass(i);
    omit_repeats(first, count - emitted);
  }

  /// Emits `fused`, and then the commands of emit_composed(), which it replaces.
  template <class Fused, class EmitComposed>
  void emit_fused(const Fused& fused, const EmitComposed& emit_composed) {
    emit(fused);
    const int64_t first = std::ssize(commands_);
    const int64_t omitted_before = omitted_commands_;
    emit_composed();
    const int64_t listed = std::ssize(commands_) - first;
    std::get<Fused>(commands_[first - 1]).replaces = listed;
    composed_commands_ += listed + omitted_commands_ - omitted_before;
  }
  /// How many commands those composed forms have, listed or omitted.
  int64_t composed_commands() const { return composed_commands_; }

  /// From now on unroll() emits only a loop's first pass and counts the others, so that measuring a
  /// long sequence takes no longer than a short one.
  void abridge() { is_abridged_ = true; }
  int64_t omitted_commands() const { return omitted_commands_; }
  double omitted_flops() const { return omitted_flops_; }

  const std::vector<Command>& commands() const { return commands_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }
  /// The sizes of the pieces of workspace that were taken, in order.
  const std::vector<int64_t>& workspace_pieces() const { return workspace_pieces_; }

 private:
  /// Counts the commands from `first` on so many more times.
  void omit_repeats(size_t first, int64_t times);

  std::byte* workspace_;
  std::string label_;
  bool is_abridged_ = false;
  int64_t omitted_commands_ = 0;
  int64_t composed_commands_ = 0;
  double omitted_flops_ = 0;
  int64_t workspace_bytes_ = 0;
  std::vector<int64_t> workspace_pieces_;
  std::vector<Command> commands_;
};

/// What Op::lower() sees of its node. Planning lowers with null addresses to learn a node's
/// workspace and cost, so ops move pointers only with advanced().
class Lowering : public CommandList {
 public:
  /// `addresses` has one entry per value of the program, or none when only measuring.
  Lowering(const Program& program, const Node& node, const DeviceModel& device,
           const std::vector<std::byte*>& addresses, std::byte* workspace);

  const DeviceModel& device() const { return device_; }
  size_t input_count() const { return node_.inputs.size(); }
  const TensorType& input_type(size_t i) const { return program_.type(node_.inputs.at(i)); }
  const TensorType& output_type(size_t i = 0) const { return program_.type(node_.outputs.at(i)); }

  template <class T = float>
  T* input(size_t i) const {
    return reinterpret_cast<T*>(address(node_.inputs.at(i)));
  }

  /// Returns null if the node has no such input.
  const float* optional_input(size_t i) const { return i < input_count() ? input(i) : nullptr; }

  template <class T = float>
  T* output(size_t i = 0) const {
    return reinterpret_cast<T*>(address(node_.outputs.at(i)));
  }

 private:
  std::byte* address(ValueId value) const {
    return addresses_.empty() ? nullptr : addresses_.at(value);
  }

  const Program& program_;
  const Node& node_;
  const DeviceModel& device_;
  const std::vector<std::byte*>& addresses_;
};

struct NodeCost {
  int64_t workspace_bytes = 0;
  double flops = 0;
};

NodeCost cost_of(const Program& program, const Node& node, const DeviceModel& device);

/// Returns all of a program's commands, with null addresses.
std::vector<Command> measure_commands(const Program& program, const DeviceModel& device);

struct AbridgedCommands {
  std::vector<Command> listed;
  int64_t omitted = 0;   ///< How many more commands the other passes of unrolled loops have.
  int64_t composed = 0;  ///< How many of them all only stand by for a fused command.
  int64_t launches = 0;  ///< As count_launches() would give for them all.

  /// Of those that run where the engine takes the fused commands.
  int64_t count() const { return std::ssize(listed) + omitted - composed; }
};

/// Like measure_commands(), but it lists only the first pass of each unrolled loop.
AbridgedCommands abridged_commands(const Program& program, const DeviceModel& device);

}  // namespace convoy
