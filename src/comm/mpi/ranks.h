#pragma once

#include <memory>

#include "convoy/device/communicator.h"

namespace convoy {

/// Starts MPI, and the watchdog that ends the job when a rank goes silent.
std::unique_ptr<Communicator> start_mpi();

}  // namespace convoy
