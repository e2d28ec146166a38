#pragma once

#include <cstdint>
#include <string>

#include "convoy/base/clock.h"

namespace convoy {

/// A progress bar on standard error. Off a terminal it logs a plain line each minute instead.
/// CONVOY_PROGRESS=1 or 0 overrides that: mpirun hides the terminal from its ranks.
class ProgressBar {
 public:
  /// `first` is how much was done before this process started.
  ProgressBar(std::string label, int64_t total, int64_t first = 0);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Cheap enough to call for every item: it redraws a few times a second.
  void update(int64_t done);

  /// Text to show after the bar.
  void set_note(std::string note) { note_ = std::move(note); }

 private:
  std::string label_;
  std::string note_;
  int64_t total_;
  int64_t first_;
  bool visible_;
  Stopwatch since_start_;
  double next_draw_;
};

}  // namespace convoy
