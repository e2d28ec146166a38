// What signals do to this process, and its last words.
#pragma once

#include <cstdint>

namespace convoy {

/// From now on SIGUSR1 only asks for a pause, and a write past `ulimit -f` merely fails. Ctrl-C,
/// SIGTERM and SIGHUP remove the temporary files before they end the process.
void listen_for_signals();

/// From now on the first Ctrl-C only asks for a pause too.
void let_interrupt_pause();

enum class PauseSignal { none, usr1, interrupt };
PauseSignal pause_signal();

/// From now on a fatal signal prints the rank, the step and a backtrace, then ends the process.
void report_crashes(int rank);

/// The step to name in a crash report, counted from 1.
void note_current_step(int64_t step);

}  // namespace convoy
