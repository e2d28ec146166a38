// Commands, cut up for threads.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "convoy/device/command.h"

namespace convoy::cpu {

/// Pieces that can run in any order, on any threads. The cut depends on the command's shape alone,
/// and each piece runs on one thread, so the thread count cannot change a result.
struct Stage {
  int64_t pieces = 0;
  std::function<void(int64_t piece, int thread)> run;
};

/// `work` has pieces() and run(piece, thread).
template <class Work>
Stage stage_of(std::shared_ptr<const Work> work) {
  return {work->pieces(), [work](int64_t piece, int thread) { work->run(piece, thread); }};
}

/// They run one after another.
using Stages = std::vector<Stage>;

struct CompiledKernel;
class Toolkit;

const CompiledKernel& find_kernel(const CompiledKernel* table, std::string_view name);

void add_stages(const MapCommand& command, const CompiledKernel& kernel, Stages& stages);
void add_stages(const ReduceCommand& command, const CompiledKernel& kernel, Stages& stages);
void add_stages(const GemmCommand& command, Toolkit& toolkit, Stages& stages);
void add_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages);

/// Whether the engine runs the command itself, and skips those that it replaces. That is
/// attention, wherever the toolkit has `products`.
bool takes_fused_form(const Command& command, const Toolkit& toolkit);

/// It adds none where the composed form runs.
void add_stages(const AttentionCommand& command, Toolkit& toolkit, Stages& stages);

/// How much of the result's longer side each piece of a product takes.
int64_t piece_width(const GemmCommand& command);

bool has_few_channels(const ConvShape& shape);

/// The toolkit must have `products`.
void add_few_channel_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages);

bool suits_winograd(const ConvShape& shape);

/// The toolkit must have `products`.
void add_winograd_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages);

/// oneDNN is left the processors without `products`, and bf16 where there are instructions for it.
bool takes_own_gemm(const GemmCommand& command, const Toolkit& toolkit);

void add_own_gemm_stages(const GemmCommand& command, Toolkit& toolkit, Stages& stages);

}  // namespace convoy::cpu
