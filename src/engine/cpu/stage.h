// Commands, cut up for threads.
#pragma once

#include <functional>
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

/// They run one after another.
using Stages = std::vector<Stage>;

struct CompiledKernel;
class OneDnn;

const CompiledKernel& find_kernel(const CompiledKernel* table, std::string_view name);

void add_stages(const MapCommand& command, const CompiledKernel& kernel, Stages& stages);
void add_stages(const GemmCommand& command, OneDnn& library, Stages& stages);
void add_stages(const ConvCommand& command, OneDnn& library, Stages& stages);

/// How much of the result's longer side each piece of a product takes.
int64_t piece_width(const GemmCommand& command);

}  // namespace convoy::cpu
