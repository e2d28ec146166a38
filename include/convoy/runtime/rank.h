#pragma once

#include "convoy/device/communicator.h"
#include "convoy/device/engine.h"
#include "convoy/plan/plan.h"

namespace convoy {

/// What all parts of one rank's runtime work on. It reserves the arena.
struct Rank {
  Rank(const Graph& job_graph, const Plan& own_plan, Engine& own_engine, Communicator& all_ranks)
      : graph(job_graph),
        plan(own_plan),
        engine(own_engine),
        ranks(all_ranks),
        arena(own_engine.reserve(own_plan.arena_bytes)) {}

  /// Whether this is the rank that writes files and prints.
  bool is_first() const { return ranks.rank() == 0; }

  /// The float at `position` in the array that starts `offset` bytes into the arena.
  float* floats(int64_t offset, int64_t position = 0) const {
    return reinterpret_cast<float*>(arena + offset) + position;
  }
  std::byte* bytes(int64_t offset, int64_t position = 0) const {
    return reinterpret_cast<std::byte*>(floats(offset, position));
  }

  const Graph& graph;
  const Plan& plan;
  Engine& engine;
  Communicator& ranks;
  std::byte* arena;
};

}  // namespace convoy
