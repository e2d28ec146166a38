#pragma once

#include "convoy/base/clock.h"
#include "convoy/train/trainer.h"

namespace convoy {

/// Times a run's steps, evaluations and saves, and from them tells what fits before the deadline.
/// None of its times includes a suspension.
class Timekeeper {
 public:
  /// `earlier` is what the last start measured.
  Timekeeper(const TrainingOptions& options, int64_t batch, const Timings& earlier);

  /// All the time before this call counts as start-up.
  void note_start_of_training();
  void note_step(double seconds, double waiting_for_data);
  void note_evaluation(double seconds, int64_t rows);
  void note_save(double seconds);
  void note_grid(double seconds) { evaluation_seconds_ += seconds; }
  void note_agreement(double seconds) { agreement_seconds_ += seconds; }

  /// Notes the exchanges of one step. The steps that are not timed count as the mean of those that
  /// are.
  void note_exchanges(double seconds);

  double seconds_to_evaluate(int64_t rows) const;
  double save_seconds() const { return save_seconds_; }
  bool lacks_save_time() const { return has_deadline() && save_seconds_ == 0; }

  /// Whether that much work and a save are sure to end in time.
  bool has_time_for(int64_t steps, int64_t eval_rows) const;

  /// Whether timing the layers `rounds` times, a step and a save are sure to end in time.
  bool has_time_to_time_layers(int rounds) const;

  /// The speed over this start's steps, without evaluations and saves.
  double samples_per_second() const;

  /// Adds the times to `summary`. Most are unknown before the first step. All ranks call this
  /// together.
  void summarise(Communicator& ranks, int64_t steps_left, int64_t eval_rows_left,
                 RunSummary& summary) const;

 private:
  /// Where this rank's time has gone since its process began.
  Tree phase_seconds() const;

  /// Whether work of that length ends before the deadline.
  bool ends_in_time(double seconds) const;
  bool has_deadline() const { return deadline_.end > 0; }
  double mean_step_seconds() const;

  Deadline deadline_;
  // These two keep the scheduler's last answer.
  mutable double usable_until_;  // by monotonic_seconds()
  mutable double suspended_when_asked_ = 0;
  int64_t batch_;
  double before_run_seconds_;  // what the process spent on a sweep's earlier points

  int64_t steps_ = 0;
  double all_steps_seconds_ = 0;
  double first_step_seconds_ = 0;
  double start_seconds_ = 0;  // from the process's start to the end of the first step
  double slow_step_seconds_ = 0;
  double waiting_seconds_ = 0;
  double eval_seconds_per_row_ = 0;  // these two are 0 until measured
  double save_seconds_;

  // Totals, for phase_seconds().
  Stopwatch since_start_of_training_;
  double start_up_seconds_ = 0;
  double evaluation_seconds_ = 0;
  double checkpoint_seconds_ = 0;
  double agreement_seconds_ = 0;
  double exchange_seconds_ = 0;
  int64_t steps_with_timed_exchanges_ = 0;
};

}  // namespace convoy
