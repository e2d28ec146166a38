#pragma once

#include "convoy/device/transport.h"
#include "convoy/plan/plan.h"

namespace convoy {

/// What all parts of one rank's execution work on. A step ends on the exchange stream, and the
/// lanes run ahead of that, so other work that uses the variables goes there too, or follows it.
struct Rank {
  /// It reserves the arena, so check the links first: they may take memory on the device.
  /// `host_engine` is needed if the plan uses the host.
  Rank(const Graph& job_graph, const Plan& own_plan, Engine& own_engine, Communicator& all_ranks,
       Transport& own_transport, Engine* host_engine = nullptr);

  /// Whether this is the rank that writes files and prints.
  bool is_first() const { return ranks.rank() == 0; }

  /// The float at `position` in the array that starts `offset` bytes into the arena.
  float* floats(int64_t offset, int64_t position = 0) const {
    return reinterpret_cast<float*>(arena + offset) + position;
  }
  std::byte* bytes(int64_t offset, int64_t position = 0) const {
    return reinterpret_cast<std::byte*>(floats(offset, position));
  }

  /// Returns this rank, or its part in RAM.
  const Rank& memory(bool on_host) const { return on_host ? *host : *this; }

  const Graph& graph;
  const Plan& plan;
  Engine& engine;
  Communicator& ranks;
  Transport& transport;
  std::byte* arena;
  std::byte* spill_area = nullptr;  ///< For the partial sums that wait in host memory.

  /// The transport and the Rank for the plan's part in RAM. They are null if it has none.
  std::unique_ptr<Transport> host_transport;
  std::unique_ptr<Rank> host;
};

}  // namespace convoy
