#pragma once

#include <algorithm>
#include <csignal>

namespace convoy {

/// What a rank wants after a step. Clocks differ and signals reach only some ranks, so any rank's
/// request counts for all.
struct StepRequests {
  bool checkpoint = false;
  bool report = false;
  bool cancel = false;
  bool deadline = false;
  int signal = 0;  ///< The number of one that asks for a pause.

  bool pause() const { return signal != 0 || cancel || deadline; }

  void add(const StepRequests& other) {
    checkpoint |= other.checkpoint;
    report |= other.report;
    signal = std::max(signal, other.signal);
    cancel |= other.cancel;
    deadline |= other.deadline;
  }

  struct Reason {
    const char* name;  ///< The summary's pause_reason.
    const char* text;
  };

  Reason reason_to_pause() const {
    if (cancel) return {"cancel", "the run was cancelled"};
    if (signal == SIGINT) return {"interrupt", "Ctrl-C was pressed"};
    if (signal == SIGTERM) return {"terminate", "SIGTERM came"};
    if (signal == SIGHUP) return {"hangup", "SIGHUP came, as when a terminal closes"};
    if (signal != 0) return {"signal", "SIGUSR1 came"};
    return {"deadline", "the walltime is nearly over"};
  }
};

}  // namespace convoy
