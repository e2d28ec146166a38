// Limits on how long the end of a failed job may take.
#pragma once

namespace convoy {

/// MPI_Abort and the last writes can hang on whatever failed. SIGALRM then kills the process.
void limit_the_way_out();

/// Open MPI's launcher waits for a node that is cut off until TCP gives up, and holds the
/// allocation meanwhile. If it is this process's parent, it is killed unless it ends within 15
/// seconds.
void limit_the_launchers_way_out();

}  // namespace convoy
