#pragma once

#include <memory>

#include "convoy/device/communicator.h"

namespace convoy {

/// The ranks that mpirun or srun started. Without a launcher it is this process alone, and MPI is
/// not started. Call it once.
std::unique_ptr<Communicator> connect_ranks();

/// "Open MPI v4.1.4", as loaded. It does not start MPI.
std::string mpi_version();

}  // namespace convoy
