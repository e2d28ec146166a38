#include "convoy/train/trainer.h"

#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/data/fingerprint.h"
#include "convoy/eval/evaluation.h"
#include "convoy/eval/quality/distances.h"
#include "convoy/eval/sampler.h"
#include "convoy/exec/executor.h"
#include "convoy/exec/metrics.h"
#include "convoy/os/process.h"
#include "convoy/os/signals.h"
#include "convoy/train/bench.h"
#include "convoy/train/data_budget.h"
#include "convoy/weights/checkpoint.h"
#include "convoy/weights/import.h"
#include "divergence.h"
#include "selection.h"
#include "step_requests.h"
#include "timekeeper.h"

namespace convoy {
namespace {

int64_t rows_in(const Dataset* dataset) {
  return dataset == nullptr ? 0 : dataset->info().rows;
}

constexpr double seconds_between_reports = 5;

/// Of training, that may be repeated to find where a loss went bad.
constexpr double most_seconds_to_trace = 1800;

/// All ranks throw this at the same step.
struct BadLoss {
  std::string name;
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
        evaluator_(rank, data.most_held_out_rows(), data.order.row_bytes),
        times_(options.deadline, data.order.slots * data.order.micro_batch,
               folder.summary().get("timings")),
        all_requests_(rank.ranks.size()),
        done_(options.steps.begin),
        saved_(done_),
        checked_(done_) {
    if (rank.is_first() && draws_pictures(rank.graph)) sampler_.emplace(rank, data.order.row_bytes);
  }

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
    return is_due(options_.eval_every) || std::ranges::count(options_.further_evals, done_) > 0;
  }
  bool is_eval_due() const { return data_.eval != nullptr && is_eval_step(); }
  bool is_out_of_patience() const {
    return options_.patience > 0 && selection_.evaluations_since_best >= options_.patience;
  }

  ExitStatus train_to_the_end() {
    ProgressBar bar("training", options_.steps.end, done_);
    times_.note_start_of_training();
    let_signals_pause();
    if (done_ > 0) evaluate_if_due();
    wait_for_first_rank();
    while (!is_finished() && !is_out_of_patience()) {
      take_step();
      // On a GPU the check makes the host wait, and so comes only where it would anyway.
      if (!rank_.engine.model().runs_ahead || is_due(options_.log_every)) check_losses();
      if (is_due(options_.log_every) && rank_.is_first()) bar.set_note(log_step());
      bar.update(done_);
      const StepRequests requests = sync_requests();
      // In this order a failing evaluation costs no training.
      if (requests.checkpoint || requests.pause()) checkpoint();
      if (requests.pause()) return pause(requests);
      evaluate_if_due();
      if (requests.report) report(Tree::table());
      if (requests.checkpoint || requests.report || is_eval_step()) wait_for_first_rank();
    }
    finish();
    return ExitStatus::done;
  }

  /// After its writes, which may take long. In the next step the others would time out in NCCL.
  void wait_for_first_rank() {
    char nothing = 0;
    rank_.ranks.broadcast(&nothing, sizeof nothing);
  }

  void start() {
    Tree facts = options_.facts;
    selection_.rule = selection_rule();
    if (done_ > 0) facts.set("weights_hash", resume().weights_hash);
    load_state_after(done_);
    if (const std::string& features = rank_.graph.scoring.features; !features.empty()) {
      facts.set("features", Tree::table({{"classifier", features}, {"note", distances_caveat}}));
      log_info("distances are in the features of {}, and {}", features, distances_caveat);
    }

    const int64_t own_bytes = rank_.plan.device_bytes();
    std::vector<int64_t> planned(rank_.ranks.size());
    rank_.ranks.all_gather(&own_bytes, planned.data(), sizeof own_bytes);
    facts.set("planned_device_bytes", Tree::list_of(planned));
    facts.set("total_steps", options_.steps.end);
    if (selection_.best_step > 0) facts.merge(selection_.summary(options_.select_by));
    if (rank_.is_first()) {
      folder_.begin(options_.job, done_);
      folder_.update_summary(facts);
    }
    time_a_save_if_needed();
  }

  /// The variables must be zero.
  void load_state_after(int64_t step) {
    variables_.initialise([&](const Variable& variable) {
      return step > 0 ? !variable.is_saved() : options_.init.empty() || !variable.is_weight();
    });
    if (step > 0) load_checkpoint(folder_.checkpoint_path(step), variables_);
    if (step == 0 && !options_.init.empty()) import_weights(options_.init, variables_);
  }

  CheckpointHeader resume() {
    const Path path = folder_.checkpoint_path(done_);
    CheckpointHeader header = read_checkpoint_header(path);
    log_info("{}{}", is_finished() ? "already trained to " : "resuming from ", path);
    const Selection earlier = Selection::from_text(header.selection);
    if (earlier.best_step > 0 && !selection_.rule.empty()) continue_selection(earlier);
    saved_best_ = selection_.best_step;
    return header;
  }

  /// It leaves the variables zero.
  void continue_selection(const Selection& earlier) {
    const int64_t step = earlier.best_step;
    if (!has_sound_checkpoint(step)) return;
    if (is_same_data(earlier.rule, selection_.rule)) {
      selection_ = earlier;
      return;
    }
    log_info(
        "select_by, its features or the eval data has changed, so the best checkpoint, of step {}, "
        "is scored again, and later ones are compared with that",
        step);
    load_state_after(step);
    selection_.consider(step, options_.select_by, evaluator_.evaluate(*data_.eval));
    variables_.clear();
  }

  /// The first rank looks, and warns if the best checkpoint is lost.
  bool has_sound_checkpoint(int64_t step) {
    bool is_sound = true;
    try {
      if (rank_.is_first()) verify_checkpoint(folder_.checkpoint_path(step));
    } catch (const InputError& error) {
      log_warning("{}. It was the best checkpoint, which is now chosen afresh", error.what());
      is_sound = false;
    }
    rank_.ranks.broadcast(&is_sound, sizeof is_sound);
    return is_sound;
  }

  std::string selection_rule() {
    if (options_.select_by.empty()) return "";
    const std::string data = rank_.is_first() ? fingerprint(*data_.eval) : "";
    const std::string& features = rank_.graph.scoring.features;
    return fmt::format(
        "{} on {}{}", options_.select_by, all_gather_text(rank_.ranks, data)[0],
        options_.select_by.ends_with("_distance") ? features.substr(features.rfind(' ')) : "");
  }

  /// The deadline's margin needs the time of a save. This one is thrown away, since as a checkpoint
  /// it would make a job that always crashes soon after look as if it made progress.
  void time_a_save_if_needed() {
    bool is_needed = times_.lacks_save_time() && !is_finished();
    rank_.ranks.broadcast(&is_needed, sizeof is_needed);
    if (!is_needed) return;
    std::optional<PendingFile> trial;
    if (rank_.is_first()) trial.emplace(folder_.checkpoint_path(0));
    save(trial ? trial->temporary() : Path(), selection_);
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
    if (is_first_step || is_due(options_.log_every)) rank_.engine.wait();
    times_.note_step(watch.seconds(), waited);
    if (is_first_step && rank_.is_first()) record_layer_times(batches_[0]);
  }

  /// Timing them stalls a GPU, so there one step in a hundred stands for all.
  bool are_exchanges_timed() const {
    constexpr int64_t first = 10;
    constexpr int64_t every = 100;
    return !rank_.engine.model().runs_ahead || (done_ + 1 - options_.steps.begin) % every == first;
  }

  /// It takes one micro-batch, or a few where those are under 1% of the work that is left.
  void record_layer_times(const MicroBatch& batch) {
    const int64_t micro_batches = (options_.steps.end - done_) * rank_.plan.slots.size();
    const int rounds = static_cast<int>(std::clamp<int64_t>(micro_batches / 100, 1, 5));
    if (pause_signal() != 0 || !times_.has_time_to_time_layers(rounds)) return;
    folder_.write_layer_times(
        Tree::table({{"device", rank_.engine.model().name},
                     {"micro_batch", rank_.graph.micro_batch},
                     {"rounds", rounds},
                     {"layers", time_layers(rank_, executor_, batch, rounds)}}));
  }

  /// Where the first rank waits for its GPU, all must: only a rank that waits sees its own fail.
  void check_losses() {
    if (checked_ == done_) return;
    rank_.engine.wait();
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
    throw DivergedError(
        fmt::format("{}{}; {}", what, where.empty() ? "" : ": " + where, divergence_advice));
  }

  /// By now the updates have spoilt all weights. But a run repeats, so this goes back to the last
  /// checkpoint and watches it happen. Empty if it does not; nothing if time is short.
  std::optional<std::string> trace_bad_loss() {
    bool is_short = since_checkpoint_.seconds() < most_seconds_to_trace;
    rank_.ranks.broadcast(&is_short, sizeof is_short);
    if (!is_short) return std::nullopt;
    log_info("repeating steps {} to {} to find where that began", saved_ + 1, done_);
    loader_.reset();  // The plan has room for one.
    Loader loader = start_loader(rank_, data_, {saved_, done_});
    variables_.clear();
    load_state_after(saved_);
    // The last step with a sound loss may have had a bad gradient.
    return repeat_steps(rank_, executor_, loader, {saved_, done_}, checked_ - 1,
                        [this] { return sync_requests().pause(); });
  }

  Tree record_of(const char* kind, int64_t step, const Tree& metrics) const {
    const double epoch =
        static_cast<double>(step) / static_cast<double>(data_.order.steps_per_epoch());
    Tree record = Tree::table({{"step", step}, {"kind", kind}, {"epoch", epoch}});
    record.merge(metrics);
    return record;
  }

  /// Returns a note for the progress bar.
  std::string log_step() {
    const Tree metrics = last_step_metrics(rank_, done_);
    if (const std::string* name = skips_bad_steps(rank_.graph) ? find_bad_loss(rank_) : nullptr) {
      log_warning(
          "the {} is not finite at step {}, so that step was skipped; no loss scale cures that, so "
          "lower lr, or use precision = \"bf16\"",
          *name, done_);
    }
    Tree record = record_of("train", done_, metrics);
    record.merge(check_loss_scales(rank_, executor_, done_, batches_));
    for (const Phase& phase : rank_.graph.phases) {
      record.set(phase.name.empty() ? "lr" : phase.name + "_lr",
                 static_cast<double>(phase.scalars_at(done_ - 1).lr));
    }
    folder_.add_metrics(record);
    std::string speed = fmt::format("{:.0f} samples/s", times_.samples_per_second());
    log_info("step {}/{}: {}, {}", done_, options_.steps.end, format_metrics(metrics), speed);
    return speed;
  }

  StepRequests own_requests() const {
    StepRequests requests{.signal = is_finished() ? 0 : pause_signal()};
    if (!rank_.is_first()) return requests;
    requests.checkpoint =
        options_.checkpoint_steps > 0
            ? is_due(options_.checkpoint_steps)
            : is_finished() || since_checkpoint_.seconds() >= options_.checkpoint_seconds;
    requests.report =
        done_ == options_.steps.begin + 1 || since_report_.seconds() >= seconds_between_reports;
    requests.cancel = folder_.lock().is_asked_to_stop() && !is_finished();
    const int64_t rows =
        (is_eval_due() ? rows_in(data_.eval) : 0) + (is_finished() ? rows_in(data_.test) : 0);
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

  std::string save(const Path& path, const Selection& selection) {
    const Stopwatch watch;
    std::string hash = save_checkpoint(
        path, {done_, options_.job, options_.data, selection.to_text()}, rank_, variables_);
    times_.note_save(watch.seconds());
    return hash;
  }

  /// Saves this step unless it has been. A resumed run evaluates its first step again, so the file
  /// gets the selection from before that.
  void checkpoint() {
    if (saved_ == done_) return;
    check_losses();
    Tree fields = Tree::table({{"step", done_}});
    if (rank_.is_first()) {
      folder_.flush_metrics();
      fields.merge(check_loss_scales(rank_, executor_, done_, batches_));
    }
    const Selection& selection = evaluated_ == done_ ? earlier_selection_ : selection_;
    const Path path = folder_.checkpoint_path(done_);
    fields.set("weights_hash", save(path, selection));
    saved_ = done_;
    saved_best_ = selection.best_step;
    report(fields);
    prune();
    log_info("saved {}", path);
    since_checkpoint_.restart();
  }

  void prune() const {
    if (!rank_.is_first()) return;
    folder_.prune_checkpoints(options_.keep_checkpoints, {saved_best_, selection_.best_step});
  }

  void draw() {
    const Stopwatch watch;
    Dataset* inputs = data_.eval != nullptr ? data_.eval : data_.train;
    const Picture grid = sampler_->grid(usual_grid(rank_.graph), inputs);
    folder_.add_grid(done_, [&](const Path& path) { options_.write_png(path, grid); });
    times_.note_grid(watch.seconds());
  }

  void evaluate_if_due() {
    if (!is_eval_step()) return;
    check_losses();
    if (sampler_) draw();
    if (data_.eval == nullptr) return;
    const Tree metrics = evaluate("eval", done_, *data_.eval);
    if (rank_.is_first()) folder_.update_summary(Tree::table({{"eval", metrics}}));
    if (options_.select_by.empty()) return;
    earlier_selection_ = selection_;
    evaluated_ = done_;
    if (!selection_.consider(done_, options_.select_by, metrics)) return;
    checkpoint();
    if (!rank_.is_first()) return;
    folder_.write_details("best", done_, evaluator_.details());
    folder_.update_summary(selection_.summary(options_.select_by));
  }

  /// The variables must hold the weights of `step`.
  Tree evaluate(const char* kind, int64_t step, Dataset& dataset) {
    const Stopwatch watch;
    Tree metrics = evaluator_.evaluate(dataset);
    times_.note_evaluation(watch.seconds(), dataset.info().rows);
    if (!rank_.is_first()) return metrics;
    folder_.add_metrics(record_of(kind, step, metrics));
    folder_.write_details(kind, step, evaluator_.details());
    log_info("{} at step {}: {} on {}", kind, step, format_metrics(metrics),
             count_of(metrics.at("samples").integer(), "sample"));
    return metrics;
  }

  /// Scores the checkpoint that other commands will use. No training may follow, since the
  /// variables then hold that checkpoint.
  Tree test() {
    const int64_t step = selection_.best_step > 0 ? selection_.best_step : done_;
    if (step != done_) {
      wait_for_first_rank();
      rank_.engine.wait();
      load_checkpoint(folder_.checkpoint_path(step), variables_);
    }
    Tree scores = evaluate("test", step, *data_.test);
    scores.set("step", step);
    return scores;
  }

  ExitStatus pause(const StepRequests& requests) {
    const StepRequests::Reason reason = requests.reason_to_pause();
    report(Tree::table(
        {{"state", requests.cancel ? "cancelled" : "paused"}, {"pause_reason", reason.name}}));
    log_info("paused at step {} of {}, since {}", done_, options_.steps.end, reason.text);
    return ExitStatus::paused;
  }

  void finish() {
    Tree fields = Tree::table({{"state", "done"}, {"seconds_left", 0.0}});
    if (!is_finished()) {
      log_info("stopping early: the {} has not improved in {}, since step {}", options_.select_by,
               count_of(selection_.evaluations_since_best, "evaluation"), selection_.best_step);
      fields.set("stopped_early", true);
      checkpoint();
    }
    if (data_.test != nullptr) fields.set("test", test());
    report(fields);
  }

  /// All ranks call this together.
  void report(const Tree& fields) {
    Tree all = Tree::table({{"reached_step", done_}});
    all.set("peak_rss_bytes", largest_peak_rss_bytes(rank_.ranks));
    const int64_t steps_left = options_.steps.end - done_;
    const int64_t rows_left =
        ceil_div(steps_left, options_.eval_every) * rows_in(data_.eval) + rows_in(data_.test);
    all.merge(times_.summarise(rank_.ranks, steps_left, rows_left));
    all.set("phase_seconds", times_.phase_seconds());
    if (options_.used_gpu_bytes) all.set("used_gpu_bytes", options_.used_gpu_bytes());
    all.merge(fields);
    if (rank_.is_first()) folder_.update_summary(all);
    since_report_.restart();
  }

  const Rank& rank_;
  const TrainingData& data_;
  const TrainingOptions& options_;
  RunFolder& folder_;
  std::optional<Loader> loader_;         // first, so that it reads while the rest is prepared
  std::span<const MicroBatch> batches_;  // of the last step
  Executor executor_;
  VariableStore variables_;
  Evaluator evaluator_;
  std::optional<Sampler> sampler_;
  Timekeeper times_;
  std::vector<StepRequests> all_requests_;
  Selection selection_;
  Selection earlier_selection_;  // before the last evaluation

  // Steps.
  int64_t done_;
  int64_t saved_;
  int64_t checked_;  // the last whose losses were seen to be finite
  int64_t evaluated_ = 0;
  int64_t saved_best_ = 0;  // what the newest checkpoint takes for the best

  Stopwatch since_checkpoint_;
  Stopwatch since_report_;
};

}  // namespace

ExitStatus train(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
                 RunFolder& folder) {
  return Trainer(rank, data, options, folder).run();
}

}  // namespace convoy
