#include "attention_check.h"

#include "convoy/base/error.h"
#include "convoy/engine/cuda.h"

namespace convoy {

bool fuses_attention(const Engine& engine) {
  return engine.model().runs_ahead && static_cast<const CudaEngine&>(engine).fuses_attention();
}

void require_sound_attention(const Rank& rank) {
  if (!fuses_attention(rank.engine)) return;
  // An arena with attention in it holds cuBLAS's far larger workspace, for the composed form.
  const std::span scratch(rank.arena, static_cast<size_t>(rank.plan.arena_bytes));
  for (const SelfTestResult& result : check_attention(rank.engine, rank.graph, scratch)) {
    if (result.passed()) continue;
    throw Error(
        "this GPU failed a check against float64 sums, for {}: {}. If the job "
        "starts on other nodes, tell the site, and otherwise report it with the output of `convoy "
        "doctor JOB --device cuda --json`. With precision = \"tf32\", the job does without these "
        "kernels",
        result.name, result.problem);
  }
}

}  // namespace convoy
