#include "convoy/train/trainer.h"

#include <csignal>

#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/os/signals.h"
#include "convoy/train/data_budget.h"
#include "convoy/train/save_timing.h"
#include "convoy/weights/checkpoint.h"
#include "convoy/weights/frozen_base.h"
#include "convoy/weights/weight_file.h"
#include "divergence.h"
#include "monitor.h"
#include "selection.h"

namespace convoy {
namespace {

constexpr double seconds_between_reports = 5;

/// The most training that is repeated to find where a loss went bad.
constexpr double most_seconds_to_trace = 1800;

/// All ranks throw this at the same step.
struct BadLoss {
  std::string name;
};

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

class Trainer {
 public:
  Trainer(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
          RunFolder& folder)
      : rank_(rank),
        data_(data),
        options_(options),
        folder_(folder),
        loader_(start_loader(rank, data, options.steps)),
        executor_(rank),
        variables_(rank),
        times_(options, data.order.slots * data.order.micro_batch,
               folder.summary().timings.value_or(Timings())),
        monitor_(rank, data, options, folder, times_),
        selector_(rank, data, options),
        all_requests_(rank.ranks.size()) {}

  ExitStatus run() {
    try {
      start();
      return train_to_the_end();
    } catch (const BadLoss& loss) {
      return stop_for(loss);
    } catch (const DivergedError&) {
      if (rank_.is_first()) folder_.set_diverged(true);
      throw;
    }
  }

 private:
  bool is_finished() const { return done_ == options_.steps.end; }
  bool is_due(int64_t every) const { return is_finished() || done_ % every == 0; }
  bool is_eval_step() const {
    return is_due(options_.spec.eval_every) || is_among(done_, options_.further_evals);
  }

  ExitStatus train_to_the_end() {
    ProgressBar bar("training", options_.steps.end, done_);
    times_.note_start_of_training();
    since_checkpoint_.restart();
    if (options_.pauses_on_signals) let_signals_pause();
    if (done_ > 0) evaluate_if_due();
    wait_for_first_rank();
    while (!is_finished() && !selector_.should_stop_early()) {
      take_step();
      // On a GPU the check makes the host wait, and so comes only where it would anyway.
      if (!rank_.engine.model().runs_ahead || is_due(options_.spec.log_every)) check_losses();
      if (is_due(options_.spec.log_every) && rank_.is_first()) {
        bar.set_note(monitor_.log_step(done_, executor_, batches_));
      }
      bar.update(done_);
      const StepRequests requests = sync_requests();
      // In this order a failing evaluation costs no training.
      if (requests.checkpoint || requests.pause()) checkpoint();
      if (requests.pause()) return pause(requests);
      evaluate_if_due();
      if (requests.report) report({});
      if (requests.checkpoint || requests.report || is_eval_step()) wait_for_first_rank();
    }
    finish();
    return ExitStatus::done;
  }

  /// The first rank's writes may take long, and in the next step the others would time out in NCCL.
  void wait_for_first_rank() { broadcast(rank_.ranks, char{}); }

  void start() {
    const RunSummary resumed = done_ > 0 ? resume() : RunSummary();
    load_state_after(done_);
    monitor_.begin(resumed);
    if (rank_.is_first() && !is_finished()) choose_base();
    time_a_save_if_needed();
  }

  /// A run whose checkpoints hold its frozen weights gets a base as it resumes.
  void choose_base() {
    const TrainSpec& spec = options_.spec;
    if (spec.init.empty() && !modules_need_base(rank_.graph)) return;
    const Path checkpoint = folder_.checkpoint_path(done_);
    base_ = settle_base(done_ > 0 ? checkpoint : spec.init, checkpoint.parent_path(),
                        spec.copy_frozen, variables_);
  }

  /// The variables must be zero.
  void load_state_after(int64_t step) {
    variables_.initialise([&](const Variable& variable) {
      return step > 0 ? !variable.is_saved() : options_.spec.init.empty() || !variable.is_weight();
    });
    if (step > 0) load_checkpoint(folder_.checkpoint_path(step), variables_);
    if (step == 0 && !options_.spec.init.empty()) import_weights(options_.spec.init, variables_);
  }

  /// Returns what the checkpoint adds to the summary. It leaves the variables zero.
  RunSummary resume() {
    const Path path = folder_.checkpoint_path(done_);
    const CheckpointHeader header = read_checkpoint_header(path);
    log_info("{} {}", is_finished() ? "already trained to" : "resuming from", path);
    selector_.resume(header.selection, folder_, [&](int64_t step) {
      load_state_after(step);
      Tree metrics = monitor_.evaluator().evaluate(*data_.eval);
      variables_.clear();
      return metrics;
    });
    RunSummary resumed = selector_.summary();
    resumed.weights_hash = header.weights_hash;
    return resumed;
  }

  /// The deadline's margin needs the time of a save. This one is thrown away, since as a checkpoint
  /// it would make a job that always crashes soon after look as if it made progress.
  void time_a_save_if_needed() {
    if (!broadcast(rank_.ranks, times_.lacks_save_time() && !is_finished())) return;
    std::optional<PendingFile> trial;
    if (rank_.is_first()) trial.emplace(folder_.checkpoint_path(0));
    save(trial ? trial->temporary() : Path());
  }

  void take_step() {
    note_current_step(done_ + 1);
    const Stopwatch watch;
    batches_ = loader_->next();
    const double waited = watch.seconds();
    if (are_exchanges_timed()) {
      times_.note_exchanges(executor_.timed_train_step(done_, batches_));
    } else {
      executor_.train_step(done_, batches_);
    }
    ++done_;
    // What follows is about to wait for the step anyway, and that time is the step's.
    const bool is_first_step = done_ == options_.steps.begin + 1;
    if (is_first_step || is_due(options_.spec.log_every)) rank_.engine.wait();
    times_.note_step(watch.seconds(), waited);
    if (is_first_step && rank_.is_first())
      monitor_.record_layer_times(done_, executor_, batches_[0]);
  }

  /// Timing them stalls a GPU, so there one step in a hundred stands for all.
  bool are_exchanges_timed() const {
    constexpr int64_t first = 10;
    constexpr int64_t every = 100;
    return !rank_.engine.model().runs_ahead || (done_ + 1 - options_.steps.begin) % every == first;
  }

  /// Where the first rank waits for its GPU, all must: only a rank that waits sees its own fail.
  void check_losses() {
    if (checked_ == done_) return;
    rank_.engine.wait();
    if (rank_.is_first()) require_no_faults(rank_, done_);
    const std::string* name = skips_bad_steps(rank_.graph) ? nullptr : find_bad_loss(rank_);
    if (name != nullptr) throw BadLoss{*name};
    checked_ = done_;
  }

  /// The first rank throws, which ends the others.
  ExitStatus stop_for(const BadLoss& loss) {
    const std::string what = fmt::format("the {} is not finite at step {}", loss.name, done_);
    if (rank_.is_first()) folder_.set_diverged(true);  // now, in case the trace is cut short
    log_warning(what);
    const std::optional<std::string> origin = trace_bad_loss();
    if (!rank_.is_first()) return ExitStatus::failure;
    if (origin && origin->empty() && find_bad_loss(rank_) == nullptr) {
      folder_.set_diverged(false);
      throw Error(
          "{}. Repeating the same steps gave a finite loss, and they should repeat exactly, so the "
          "hardware is suspect; run convoy doctor on these nodes, and resume on others",
          what);
    }
    const std::string where = origin.value_or("there was no time to find where that began");
    throw DivergedError("{}; {}", where.empty() ? what : what + ": " + where, divergence_advice);
  }

  /// By now the updates have spoilt all weights. But a run repeats, so this goes back to the last
  /// checkpoint and watches it happen. Empty if it does not; nothing if time is short.
  std::optional<std::string> trace_bad_loss() {
    const bool is_short = since_checkpoint_.seconds() < most_seconds_to_trace;
    if (!broadcast(rank_.ranks, is_short)) return std::nullopt;
    log_info("repeating steps {} to {} to find where that began", saved_ + 1, done_);
    loader_.reset();  // The plan has room for one.
    Loader loader = start_loader(rank_, data_, {saved_, done_});
    variables_.clear();
    load_state_after(saved_);
    // The last step with a sound loss may have had a bad gradient.
    return repeat_steps(rank_, executor_, loader, {saved_, done_}, checked_ - 1,
                        [this] { return sync_requests().pause(); });
  }

  bool is_checkpoint_due() const {
    const TrainSpec& spec = options_.spec;
    if (spec.checkpoint_steps > 0 ? is_due(spec.checkpoint_steps) : is_finished()) return true;
    // Checkpoints that go by steps stay where the job puts them, unless a scheduler may preempt it.
    if (spec.checkpoint_steps > 0 && !options_.is_batch_job) return false;
    const SaveTiming timing{
        .interval = spec.checkpoint_steps > 0 ? 0 : spec.checkpoint_seconds,
        .save = times_.save_seconds(),
        .saved = saved_seconds_,
        .unsaved = since_checkpoint_.seconds(),
        .evaluation = is_eval_step() ? times_.seconds_to_evaluate(data_.eval_rows()) : 0};
    return is_save_due(timing);
  }

  StepRequests own_requests() const {
    StepRequests requests{.signal = is_finished() ? 0 : pause_signal()};
    if (!rank_.is_first()) return requests;
    requests.checkpoint = is_checkpoint_due();
    requests.report =
        done_ == options_.steps.begin + 1 || since_report_.seconds() >= seconds_between_reports;
    requests.cancel = folder_.lock().is_asked_to_stop() && !is_finished();
    const int64_t rows =
        (is_eval_step() ? data_.eval_rows() : 0) + (is_finished() ? data_.test_rows() : 0);
    requests.deadline = !times_.has_time_for(is_finished() ? 0 : 1, rows);
    return requests;
  }

  StepRequests sync_requests() {
    StepRequests requests = own_requests();
    const Stopwatch watch;
    rank_.ranks.all_gather(&requests, all_requests_.data(), sizeof requests);
    if (rank_.ranks.size() > 1) times_.note_agreement(watch.seconds());
    for (const StepRequests& other : all_requests_) requests.add(other);
    return requests;
  }

  std::string save(const Path& path) {
    const Stopwatch watch;
    const CheckpointHeader header{.step = done_,
                                  .job = options_.job,
                                  .data = options_.data,
                                  .selection = selector_.text_for_checkpoint(done_),
                                  .base = base_,
                                  .modules = options_.modules};
    std::string hash = save_checkpoint(path, header, rank_, variables_);
    times_.note_save(watch.seconds());
    return hash;
  }

  /// Saves this step unless it has been saved.
  void checkpoint() {
    if (saved_ == done_) return;
    check_losses();
    RunSummary changes{.step = done_};
    if (rank_.is_first()) {
      folder_.flush_metrics();
      changes.merge(check_loss_scales(rank_, executor_, done_, batches_));
    }
    const Path path = folder_.checkpoint_path(done_);
    changes.weights_hash = save(path);
    saved_ = done_;
    report(changes);
    if (rank_.is_first())
      folder_.prune_checkpoints(options_.spec.keep_checkpoints, selector_.steps_to_keep());
    log_info("saved {}", path);
    saved_seconds_ += since_checkpoint_.seconds();
    since_checkpoint_.restart();
  }

  void evaluate_if_due() {
    if (!is_eval_step()) return;
    check_losses();
    monitor_.draw_samples(done_);
    if (data_.eval == nullptr) return;
    const Tree metrics = monitor_.evaluate("eval", done_, *data_.eval);
    if (rank_.is_first()) folder_.update_summary({.eval = metrics});
    if (!selector_.consider(done_, metrics)) return;
    checkpoint();
    if (!rank_.is_first()) return;
    folder_.write_details("best", done_, monitor_.evaluator().details());
    folder_.update_summary(selector_.summary());
  }

  /// Scores the checkpoint that other commands will use. No training may follow, since the
  /// variables then hold that checkpoint.
  Tree test() {
    const int64_t step = selector_.best_step() > 0 ? selector_.best_step() : done_;
    if (step != done_) {
      wait_for_first_rank();
      rank_.engine.wait();
      reload_checkpoint(folder_.checkpoint_path(step), variables_);
    }
    Tree scores = monitor_.evaluate("test", step, *data_.test);
    scores.set("step", step);
    return scores;
  }

  ExitStatus pause(const StepRequests& requests) {
    const auto [reason, text] = requests.reason_to_pause();
    report({.state = requests.cancel ? RunState::cancelled : RunState::paused,
            .pause_reason = reason});
    log_info("paused at step {} of {}, since {}", done_, options_.steps.end, text);
    return ExitStatus::paused;
  }

  void finish() {
    RunSummary changes{.state = RunState::done, .seconds_left = 0};
    if (!is_finished()) {
      selector_.log_early_stop();
      changes.stopped_early = true;
      checkpoint();
    }
    if (data_.test != nullptr) changes.test = test();
    report(changes);
  }

  void report(RunSummary changes) {
    if (loader_) changes.reading = gather_reading_facts(rank_, data_, *loader_);
    monitor_.report(done_, changes);
    since_report_.restart();
  }

  const Rank& rank_;
  const TrainingData& data_;
  const TrainingOptions& options_;
  RunFolder& folder_;
  std::optional<Loader> loader_;  // It comes first, so that it reads while the rest is prepared.
  std::span<const MicroBatch> batches_;  // These are the last step's.
  Executor executor_;
  VariableStore variables_;
  Timekeeper times_;
  Monitor monitor_;
  Selector selector_;
  std::vector<StepRequests> all_requests_;
  std::string base_;  // CheckpointHeader::base, on the first rank.

  int64_t done_ = options_.steps.begin;  // The number of steps that are done.
  int64_t saved_ = done_;                // The step of the newest checkpoint.
  int64_t checked_ = done_;              // The last step whose losses were seen to be finite.

  double saved_seconds_ = 0;  // How long this start had trained at its last checkpoint.
  Stopwatch since_checkpoint_;
  Stopwatch since_report_;
};

}  // namespace

ExitStatus train(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
                 RunFolder& folder) {
  return Trainer(rank, data, options, folder).run();
}

}  // namespace convoy
