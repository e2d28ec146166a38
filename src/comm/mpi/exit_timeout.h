// Limits on how long the end of a failed job may take.
#pragma once

namespace convoy {

/// MPI_Abort and the last writes can hang on whatever failed. SIGALRM then kills the process.
void start_exit_timeout();

/// Open MPI's launcher waits for a node that is cut off until TCP gives up, and holds the
/// allocation meanwhile. If it is this process's parent, it is killed unless it ends within 15
/// seconds.
void start_launcher_exit_timeout();

}  // namespace convoy
