#pragma once

#include <algorithm>
#include <csignal>

#include "convoy/run_dir/records.h"

namespace convoy {

/// What a rank wants after a step. Clocks differ and signals reach only some ranks, so any rank's
/// request counts for all.
struct StepRequests {
  bool checkpoint = false;
  bool report = false;
  bool cancel = false;
  bool deadline = false;
  int signal = 0;  ///< The number of a signal that asks for a pause, or 0.

  bool pause() const { return signal != 0 || cancel || deadline; }

  void add(const StepRequests& other) {
    checkpoint |= other.checkpoint;
    report |= other.report;
    signal = std::max(signal, other.signal);
    cancel |= other.cancel;
    deadline |= other.deadline;
  }

  /// Returns the reason as the summary has it, and as the log does.
  std::pair<PauseReason, const char*> reason_to_pause() const {
    if (cancel) return {PauseReason::cancel, "the run was cancelled"};
    if (signal == SIGINT) return {PauseReason::interrupt, "Ctrl-C was pressed"};
    if (signal == SIGTERM) return {PauseReason::terminate, "SIGTERM was received"};
    if (signal == SIGHUP)
      return {PauseReason::hangup, "SIGHUP was received, as when a terminal closes"};
    if (signal != 0) return {PauseReason::signal, "SIGUSR1 was received"};
    return {PauseReason::deadline, "the walltime is nearly over"};
  }
};

}  // namespace convoy
