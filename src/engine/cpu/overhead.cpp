// The engine's memory outside the arena. The constants are typical of what was measured with oneDNN
// 2.6 on AVX2; the reserve for the program covers their spread.
#include <algorithm>

#include "convoy/engine/cpu.h"
#include "kernel_table.h"
#include "stage.h"
#include "toolkit.h"

namespace convoy {
namespace {

constexpr int64_t code_bytes_per_primitive = 48 << 10;
constexpr int64_t mapped_bytes_per_primitive = 512 << 10;
constexpr int64_t argument_bytes_per_primitive = 3 << 10;
constexpr int64_t bytes_per_thread = 256 << 10;  // its stack, its queue and its heap
constexpr int64_t bytes_per_command = 512;
constexpr int64_t bytes_per_convolution = 2048;

/// oneDNN packs a block of each operand while it multiplies a piece.
int64_t packing_bytes(const GemmCommand& gemm) {
  constexpr int64_t depth = 256;
  constexpr int64_t widest = 1024;
  const int64_t width =
      std::min({gemm.m, gemm.n, widest}) + std::min(cpu::piece_width(gemm), widest);
  return byte_count({std::min(gemm.k, depth), width}, DType::f32);
}

}  // namespace

CpuOverhead cpu_overhead(std::span<const Command> commands, int64_t repeats) {
  cpu::keep_onednn_on_this_thread();
  cpu::Toolkit toolkit(0, cpu::baseline_kernels(), cpu::products_for(""));
  int64_t packing = 0;
  int64_t prepared = (std::ssize(commands) + repeats) * bytes_per_command;
  for (size_t i = 0; i < commands.size(); ++i) {
    const Command& command = commands[i];
    cpu::Stages unused;
    if (cpu::takes_fused_form(command, toolkit)) {
      cpu::add_stages(std::get<AttentionCommand>(command), toolkit, unused);
      i += replaced_commands(command);
    }
    if (const auto* gemm = std::get_if<GemmCommand>(&command)) {
      if (!cpu::takes_own_gemm(*gemm, toolkit)) packing = std::max(packing, packing_bytes(*gemm));
      cpu::add_stages(*gemm, toolkit, unused);
    }
    if (const auto* conv = std::get_if<ConvCommand>(&command)) {
      cpu::add_stages(*conv, toolkit, unused);
      prepared += bytes_per_convolution;
    }
  }
  const cpu::OneDnn::Usage& usage = toolkit.onednn.usage();
  return {.shared_bytes = usage.primitives * code_bytes_per_primitive,
          .thread_bytes = bytes_per_thread + usage.scratchpad_bytes + toolkit.staging_bytes() +
                          packing + usage.primitives * argument_bytes_per_primitive,
          .copy_bytes = prepared,
          .unbacked_bytes = usage.primitives * mapped_bytes_per_primitive};
}

}  // namespace convoy
