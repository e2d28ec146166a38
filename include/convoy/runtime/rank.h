#pragma once

#include "convoy/device/transport.h"
#include "convoy/plan/plan.h"

namespace convoy {

/// What all parts of one rank's runtime work on.
struct Rank {
  /// All ranks call this together. It checks the links that the plan uses, and reserves the arena.
  Rank(const Graph& job_graph, const Plan& own_plan, Engine& own_engine, Communicator& all_ranks,
       Transport& own_transport);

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
  Transport& transport;
  std::byte* arena;
};

}  // namespace convoy
