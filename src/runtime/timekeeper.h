#pragma once

#include "convoy/base/clock.h"
#include "convoy/runtime/trainer.h"

namespace convoy {

/// Times a run's steps, evaluations and saves, and from them tells what fits before the deadline.
class Timekeeper {
 public:
  /// `earlier` is the summary's "timings" from the last start, or null.
  Timekeeper(const Deadline& deadline, int64_t batch, const Tree& earlier);

  void note_step(double seconds, double waiting_for_data);
  void note_evaluation(double seconds, int64_t rows);
  void note_save(double seconds);

  bool lacks_save_time() const { return has_deadline_ && save_seconds_ == 0; }

  /// Whether that much work and a save are sure to end in time.
  bool has_time_for(int64_t steps, int64_t eval_rows) const;

  /// Over this start's steps, without evaluations and saves.
  double samples_per_second() const;

  /// The summary's fields; none before the first step. All ranks call this together.
  Tree summarise(Communicator& ranks, int64_t steps_left, int64_t eval_rows_left) const;

 private:
  double mean_step_seconds() const;
  double seconds_to_evaluate(int64_t rows) const;

  bool has_deadline_;
  double usable_seconds_;
  Stopwatch since_start_;
  int64_t batch_;

  int64_t steps_ = 0;
  double all_steps_seconds_ = 0;
  double first_step_seconds_ = 0;
  double start_seconds_ = 0;  // from the process's start to the end of the first step
  double slow_step_seconds_ = 0;
  double waiting_seconds_ = 0;
  double eval_seconds_per_row_ = 0;  // these two are 0 until measured
  double save_seconds_;
};

}  // namespace convoy
