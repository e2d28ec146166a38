// Rewrites that trade time for a device's memory. They never change a result's bits.
#pragma once

#include "convoy/graph/graph.h"

namespace convoy {

/// Returns the weights that could lie on the host and that the job does not place, largest first.
std::vector<VariableId> find_movable(const Graph& graph);

/// Moves `chosen` to the host, and the variables that the job wants there. The device then fetches
/// a variable or a tile for each use, and sends each gradient back. Lookups run on the host.
void place_on_host(Graph& graph, const std::vector<VariableId>& chosen);

/// Trades memory for time: programs read weights from a copy in 16 bits, which is rounded whenever
/// they change, in place of rounding them for each use. It follows place_on_host(), and leaves out
/// the host's variables, and averages, which training never reads.
void keep_rounded_weights(Graph& graph);

/// The ways in which a program's backward pass can compute activations again. It remembers what it
/// has tried, since a search asks many times.
class Recomputer {
 public:
  Recomputer(const Program& program, const DeviceModel& device);
  ~Recomputer();

  /// Returns the fastest way found that lets the program's area fit in `bytes`, or else the one
  /// that needs the least. Way 0 leaves the program as it is.
  size_t choose(int64_t bytes);
  Program rewritten(size_t way) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convoy
