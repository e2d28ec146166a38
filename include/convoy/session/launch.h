// Running a command on all ranks, and ending them all when one fails.
#pragma once

#include <functional>
#include <optional>

#include "convoy/device/transport.h"
#include "convoy/os/process.h"
#include "convoy/run_dir/folder.h"

namespace convoy {

/// What must outlive a failing command: the folder is told of the failure, which may hang, and
/// messages that are under way may still touch the engine's memory.
struct Launch {
  std::unique_ptr<Communicator> ranks;
  std::optional<IdleWatchdog> watchdog;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Transport> transport;
  std::unique_ptr<Engine> host_engine;  ///< For what a GPU leaves in RAM, once a plan does.
  std::optional<RunFolder> folder;
  int threads = 1;  ///< This rank's.
  int gpu_architecture = 0;
  int ranks_on_gpu = 1;  ///< The most that share any one GPU.
  int64_t gpu_free_bytes =
      0;  ///< This rank's share, once the engine and the transport have started.
  ExitStatus status = ExitStatus::done;
};

/// The exception being handled, as an Error.
Error current_error();

/// A rank that has failed never arrives, and rank 0 then throws its error.
inline void wait_for_all_ranks(Communicator& ranks) {
  all_gather_text(ranks, "here");
}

ExitStatus run_on_ranks(const std::function<void(Launch&)>& work);

}  // namespace convoy
