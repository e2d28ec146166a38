// This process: its age, its memory, its signals, and its last words.
#pragma once

#include "convoy/device/communicator.h"

namespace convoy {

/// Counts from exec, so it includes loading the libraries. Good to about 10 ms.
double seconds_since_process_start();

/// All ranks call this together.
int64_t largest_peak_rss_bytes(Communicator& ranks);

/// Takes two things that no plan could foresee away from the C library. Otherwise a thread's stack
/// follows `ulimit -s`, which schedulers that limit the data segment count in full, and the heap
/// keeps freed blocks of up to 32 MiB.
void fix_memory_habits();
constexpr int64_t thread_stack_bytes = 2 << 20;

/// From now on SIGUSR1 only makes was_asked_to_pause() true.
void listen_for_pause_signal();
bool was_asked_to_pause();

/// From now on a fatal signal prints the rank, the step and a backtrace, then ends the process.
void report_crashes(int rank);

/// The step to name in a crash report, counted from 1.
void note_current_step(int64_t step);

}  // namespace convoy
