// What a process holds while it works on a job together with the other ranks.
#pragma once

#include <functional>
#include <optional>

#include "convoy/base/suspension.h"
#include "convoy/device/transport.h"
#include "convoy/os/process.h"
#include "convoy/run_dir/folder.h"

namespace convoy {

/// An operation that runs on ranks keeps its engine, transport and run folder here, because they
/// must outlive its failure: the folder is told of the failure, and messages that are under way may
/// still touch the engine's memory. A session serves one such operation at a time.
struct Session {
  /// Connects the ranks that the launcher started. Without a launcher this process is the only one.
  Session();

  /// The first rank writes the files, logs, and gets the results.
  bool is_first() const { return ranks->rank() == 0; }

  /// Returns once all ranks have called it. If one has failed, the first rank throws its error.
  void wait_for_all_ranks() const { all_gather_text(*ranks, "here"); }

  /// Releases what a finished operation holds, so that another can follow. All ranks call this
  /// together.
  void end_operation();

  SuspensionWatch suspensions;
  std::unique_ptr<Communicator> ranks;
  std::optional<IdleWatchdog> watchdog;  ///< It can end the process, so only a program starts it.
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Transport> transport;
  std::unique_ptr<Engine> host_engine;  ///< Updates what a GPU's plan leaves in RAM.
  std::optional<RunFolder> folder;
  int threads = 1;             ///< The threads of this rank.
  double earlier_seconds = 0;  ///< How much of this process's time earlier operations took.
  int gpu_architecture = 0;
  int ranks_on_gpu = 1;        ///< The most ranks that share any one GPU.
  int64_t gpu_free_bytes = 0;  ///< This rank's share, once the engine and the transport run.
  ExitStatus status = ExitStatus::done;  ///< What run_on_ranks() returns unless the work throws.
};

/// The exception being handled, as an Error.
Error current_error();

/// Calls `work` with a new session, and disconnects the ranks afterwards. If it throws on any rank,
/// the first rank logs the error and marks the run folder as failed. Several ranks are then
/// aborted, since they could be waiting for each other; a single one returns the error's status.
ExitStatus run_on_ranks(const std::function<void(Session&)>& work);

}  // namespace convoy
