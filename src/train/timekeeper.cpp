#include "timekeeper.h"

#include <algorithm>

#include "convoy/base/suspension.h"
#include "convoy/os/process.h"

namespace convoy {
namespace {

/// Shared nodes and file systems are slower at some times than at others.
constexpr double safety_factor = 2;

/// The time, by monotonic_seconds(), by which a run must have saved if its allocation ends at
/// `end`. It leaves a margin for the ranks and the script to end in, and for clocks that disagree.
double usable_until(double end, double length) {
  return monotonic_seconds() + (end - unix_time()) - std::min(0.1 * length, 120.0);
}

}  // namespace

Timekeeper::Timekeeper(const TrainingOptions& options, int64_t batch, const Timings& earlier)
    : deadline_(options.deadline),
      usable_until_(usable_until(deadline_.end, deadline_.length)),
      batch_(batch),
      before_run_seconds_(options.earlier_seconds),
      save_seconds_(earlier.save_seconds) {}

void Timekeeper::note_start_of_training() {
  start_up_seconds_ = seconds_since_process_start() - before_run_seconds_;
  checkpoint_seconds_ = 0;
  since_start_of_training_.restart();
}

void Timekeeper::note_exchanges(double seconds) {
  exchange_seconds_ += seconds;
  ++steps_with_timed_exchanges_;
}

void Timekeeper::note_step(double seconds, double waiting_for_data) {
  if (steps_++ == 0) {
    first_step_seconds_ = seconds;
    start_seconds_ = seconds_since_process_start() - before_run_seconds_;
  }
  all_steps_seconds_ += seconds;
  waiting_seconds_ += waiting_for_data;
  slow_step_seconds_ = std::max(seconds, 0.99 * slow_step_seconds_);
}

void Timekeeper::note_evaluation(double seconds, int64_t rows) {
  eval_seconds_per_row_ = seconds / static_cast<double>(rows);
  evaluation_seconds_ += seconds;
}

void Timekeeper::note_save(double seconds) {
  save_seconds_ = std::max(seconds, 0.8 * save_seconds_);
  checkpoint_seconds_ += seconds;
}

/// The first step also fills the shuffle window and touches the arena.
double Timekeeper::mean_step_seconds() const {
  if (steps_ < 2) return all_steps_seconds_;
  return (all_steps_seconds_ - first_step_seconds_) / static_cast<double>(steps_ - 1);
}

double Timekeeper::seconds_to_evaluate(int64_t rows) const {
  constexpr double forward_share = 0.4;
  const double guess = forward_share * mean_step_seconds() / static_cast<double>(batch_);
  return static_cast<double>(rows) * (eval_seconds_per_row_ > 0 ? eval_seconds_per_row_ : guess);
}

/// Only the scheduler knows whether a suspension has moved the deadline, since a bare SIGSTOP does
/// not. It is asked only when that matters, as gang scheduling suspends a job every half minute.
bool Timekeeper::ends_in_time(double seconds) const {
  const auto fits = [&] { return monotonic_seconds() + seconds < usable_until_; };
  if (fits()) return true;
  if (!deadline_.find_end || suspended_seconds() < suspended_when_asked_ + 1) return false;
  suspended_when_asked_ = suspended_seconds();
  if (const double end = deadline_.find_end(); end > 0)
    usable_until_ = usable_until(end, deadline_.length);
  return fits();
}

bool Timekeeper::has_time_for(int64_t steps, int64_t eval_rows) const {
  if (!has_deadline() || steps + eval_rows == 0) return true;
  const double work = static_cast<double>(steps) * slow_step_seconds_ +
                      seconds_to_evaluate(eval_rows) + save_seconds_;
  return ends_in_time(safety_factor * work);
}

/// A round is less than a step, and preparing the layers again is less than the start-up was.
bool Timekeeper::has_time_to_time_layers(int rounds) const {
  const double work = (rounds + 1) * slow_step_seconds_ + save_seconds_;
  return !has_deadline() || ends_in_time(start_up_seconds_ + safety_factor * work);
}

Tree Timekeeper::phase_seconds() const {
  const double working = all_steps_seconds_ - waiting_seconds_;
  const double per_step =
      exchange_seconds_ / static_cast<double>(std::max<int64_t>(steps_with_timed_exchanges_, 1));
  const double exchanging = std::min(per_step * static_cast<double>(steps_), working);
  const double known =
      all_steps_seconds_ + agreement_seconds_ + checkpoint_seconds_ + evaluation_seconds_;
  return Tree::table({{"start_up", start_up_seconds_},
                      {"data", waiting_seconds_},
                      {"compute", working - exchanging},
                      {"communication", exchanging + agreement_seconds_},
                      {"evaluation", evaluation_seconds_},
                      {"checkpoint", checkpoint_seconds_},
                      {"other", std::max(since_start_of_training_.seconds() - known, 0.0)}});
}

double Timekeeper::samples_per_second() const {
  return static_cast<double>(steps_ * batch_) / all_steps_seconds_;
}

void Timekeeper::summarise(Communicator& ranks, int64_t steps_left, int64_t eval_rows_left,
                           RunSummary& summary) const {
  summary.phase_seconds = phase_seconds();
  if (steps_ == 0) return;
  const double own_share = waiting_seconds_ / all_steps_seconds_;
  summary.samples_per_second = samples_per_second();
  summary.data_wait_share = std::ranges::max(all_gather(ranks, own_share));
  summary.timings = {start_seconds_, mean_step_seconds(), eval_seconds_per_row_, save_seconds_,
                     steps_};
  summary.seconds_left =
      static_cast<double>(steps_left) * mean_step_seconds() + seconds_to_evaluate(eval_rows_left);
}

}  // namespace convoy
