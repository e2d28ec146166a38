// This process: its age, its memory, and its last words.
#pragma once

#include "convoy/device/communicator.h"

namespace convoy {

/// Counts from exec, so it includes loading the libraries. Good to about 10 ms.
double seconds_since_process_start();

/// All ranks call this together.
int64_t largest_peak_rss_bytes(Communicator& ranks);

/// From now on a fatal signal prints the rank, the step and a backtrace, then ends the process.
void report_crashes(int rank);

/// The step to name in a crash report, counted from 1.
void note_current_step(int64_t step);

}  // namespace convoy
