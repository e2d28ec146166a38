// Counting operands command by command. A kernel does not list its operands, so the node is lowered
// with a made-up address for each buffer, and those addresses are looked for among its members.
// Not every compiler can clear a kernel's padding, where stale bytes may pass for an address. So
// the node is lowered again with all addresses one higher, and only the words that follow suit
// count.
#include <bit>
#include <map>
#include <set>

#include "convoy/graph/lowering.h"
#include "convoy/graph/views.h"
#include "convoy/plan/work.h"

namespace convoy {
namespace {

/// No size, and no pair of floats that are numbers, has these upper bits.
constexpr uintptr_t first_address = uintptr_t{0x7ff5} << 48;

class Buffers {
 public:
  explicit Buffers(uintptr_t first) : end_(first) {}

  /// Where the next buffer will lie.
  std::byte* end() const {
    return reinterpret_cast<std::byte*>(end_);  // NOLINT(performance-no-int-to-ptr)
  }

  /// They follow each other as a CommandList's workspaces do.
  std::byte* add(int64_t bytes) {
    std::byte* start = end();
    bytes_at_[end_] = bytes;
    end_ += round_up(bytes, arena_alignment);
    return start;
  }

  /// The size of all buffers that a kernel points into. `shifted` has its addresses one higher.
  int64_t bytes_reached_by(const FunctorBytes& functor, const FunctorBytes& shifted) const {
    using Words = std::array<uintptr_t, sizeof functor / sizeof(uintptr_t)>;
    const auto words = std::bit_cast<Words>(functor);
    const auto shifted_words = std::bit_cast<Words>(shifted);
    std::set<uintptr_t> reached;
    int64_t bytes = 0;
    for (size_t i = 0; i < words.size(); ++i) {
      const uintptr_t word = words[i];
      if (word < first_address || word >= end_ || shifted_words[i] != word + 1) continue;
      const auto& [start, size] = *std::prev(bytes_at_.upper_bound(word));
      if (reached.insert(start).second) bytes = checked_add(bytes, size);
    }
    return bytes;
  }

 private:
  std::map<uintptr_t, int64_t> bytes_at_;
  uintptr_t end_;
};

struct OperandCounter {
  const Buffers& buffers;
  const Command& shifted;

  template <class Call>
  int64_t operator()(const Call& call) const {
    return buffers.bytes_reached_by(call.functor, std::get<Call>(shifted).functor);
  }

  /// The first pass counts the reducer's own operands, and each pass its partial results.
  int64_t operator()(const ReduceCommand& reduce) const {
    const auto& twin = std::get<ReduceCommand>(shifted);
    const int64_t operands =
        reduce.pass.merges_parts ? 0 : buffers.bytes_reached_by(reduce.functor, twin.functor);
    return operands +
           buffers.bytes_reached_by(functor_bytes_of(reduce.pass), functor_bytes_of(twin.pass));
  }

  int64_t operator()(const GemmCommand& gemm) const {
    const auto matrices = [&](MatrixStrides strides) {
      return strides.batch != 0 ? gemm.batch : 1;
    };
    return byte_count({matrices(gemm.a_strides), gemm.m, gemm.k}, gemm.factor_type) +
           byte_count({matrices(gemm.b_strides), gemm.k, gemm.n}, gemm.factor_type) +
           byte_count({gemm.batch, gemm.m, gemm.n}, gemm.result_type);
  }

  int64_t operator()(const AttentionCommand& attention) const {
    const AttentionShape& shape = attention.shape;
    const int64_t rows = shape.queries * shape.heads + shape.keys * shape.kv_heads;
    const int64_t tensors = attention.pass == AttentionPass::forward ? 2 : 4;
    return byte_count({tensors, shape.batch, rows, shape.head_size}, shape.type);
  }

  int64_t operator()(const ConvCommand& conv) const {
    const ConvShape& shape = conv.shape;
    return byte_count(shape.x(), shape.type) + byte_count(shape.w(), shape.type) +
           byte_count(shape.y(), shape.type);
  }
};

/// Adds the node's tensors and workspaces to `buffers`.
std::vector<Command> lower_into(Buffers& buffers, const Program& program, const Node& node,
                                const DeviceModel& device) {
  std::vector<std::byte*> addresses(program.values().size());
  for (const ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *values) addresses[id] = buffers.add(program.type(id).bytes());
  }
  Lowering lowering(program, node, device, addresses, buffers.end());
  node.op->lower(lowering);
  for (const int64_t bytes : lowering.workspace_pieces()) buffers.add(bytes);
  return lowering.commands();
}

}  // namespace

int64_t launched_bytes(const Program& program, const Node& node, const DeviceModel& device) {
  if (shared_view_offset(program, node)) return 0;
  const OpTraits traits = node.op->traits();
  if (traits.is_lookup || traits.is_transfer) return operand_bytes(program, node);
  Buffers buffers(first_address);
  Buffers shifted_buffers(first_address + 1);
  const std::vector<Command> commands = lower_into(buffers, program, node, device);
  const std::vector<Command> shifted = lower_into(shifted_buffers, program, node, device);
  int64_t bytes = 0;
  for (size_t i = 0; i < commands.size(); ++i) {
    bytes = checked_add(bytes, std::visit(OperandCounter{buffers, shifted.at(i)}, commands[i]));
    i += replaced_commands(commands[i]);
  }
  return bytes;
}

}  // namespace convoy
