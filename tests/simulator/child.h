// Runs test programs in processes of their own, since a fault ends the process and the simulator
// reads its environment once.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "support.h"

namespace convoy::simulator_test {

/// Without the prefix CONVOY_SIM_.
using Environment = std::map<std::string, std::string>;

/// Runs program(rank) in `ranks` processes at once. Returns what they print to stdout and stderr,
/// rank by rank, each followed by "exit N" or "signal N" unless it succeeded. An exception is
/// printed and gives exit 1. When one process fails, the others are killed, as by mpirun.
std::string run_ranks(int ranks, const std::function<void(int)>& program,
                      const Environment& environment = {});

std::string run_child(const std::function<void()>& program, const Environment& environment = {});

/// Prints the values, each followed by a space.
void print(const Floats& values);
void print(cudaError_t status);

/// What run_child returns for a fault.
inline std::string fault(const std::string& message) {
  return "simulated GPU: " + message + "\nexit 70";
}

}  // namespace convoy::simulator_test
