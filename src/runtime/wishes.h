#pragma once

namespace convoy {

/// What a rank wants after a step. Clocks differ and signals reach only some ranks, so any rank's
/// wish counts for all.
struct Wishes {
  bool checkpoint = false;
  bool report = false;
  bool signal = false;
  bool interrupt = false;
  bool cancel = false;
  bool deadline = false;

  bool pause() const { return signal || interrupt || cancel || deadline; }

  void add(const Wishes& other) {
    checkpoint |= other.checkpoint;
    report |= other.report;
    signal |= other.signal;
    interrupt |= other.interrupt;
    cancel |= other.cancel;
    deadline |= other.deadline;
  }

  struct Reason {
    const char* name;  ///< The summary's pause_reason.
    const char* text;
  };

  Reason reason_to_pause() const {
    if (cancel) return {"cancel", "the run was cancelled"};
    if (interrupt) return {"interrupt", "Ctrl-C was pressed"};
    if (signal) return {"signal", "SIGUSR1 came"};
    return {"deadline", "the walltime is nearly over"};
  }
};

}  // namespace convoy
