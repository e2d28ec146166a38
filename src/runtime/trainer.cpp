#include "convoy/runtime/trainer.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/runtime/checkpoint.h"
#include "convoy/runtime/evaluation.h"
#include "convoy/runtime/process.h"

namespace convoy {
namespace {

int64_t rows_in(const Dataset* dataset) {
  return dataset == nullptr ? 0 : dataset->info().rows;
}

/// "loss 0.2513, accuracy 0.9141".
std::string format_metrics(const Tree& metrics) {
  std::vector<std::string> parts;
  for (const std::string& name : metrics.keys()) {
    if (name != "samples")
      parts.push_back(cat(name, ' ', format_fixed(metrics.at(name).real(), 4)));
  }
  return join(parts);
}

class Trainer {
 public:
  Trainer(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
          RunFolder& folder)
      : rank_(rank),
        data_(data),
        options_(options),
        folder_(folder),
        loader_(*data.train, data.order, rank.plan.slots, options.steps),
        executor_(rank),
        variables_(rank),
        evaluator_(rank, executor_, std::max(rows_in(data.eval), rows_in(data.test)),
                   data.train->info().image_bytes()),
        done_(options.steps.begin) {}

  void run() {
    start();
    ProgressBar bar("training", options_.steps.end, done_);
    if (done_ > 0) evaluate_if_due();
    while (!is_finished()) {
      take_step();
      if (is_due(options_.log_every) && rank_.is_first()) bar.set_note(log_step());
      bar.update(done_);
      // In this order a failing evaluation costs no training.
      if (is_checkpoint_due()) checkpoint();
      evaluate_if_due();
    }
    if (data_.test != nullptr) evaluate("test", *data_.test);
    summarise(Tree::table({{"state", "done"}}));
  }

 private:
  bool is_finished() const { return done_ == options_.steps.end; }
  bool is_due(int64_t every) const { return is_finished() || done_ % every == 0; }

  void start() {
    Tree facts = options_.facts;
    if (done_ > 0) {
      const Path path = folder_.checkpoint_path(done_);
      load_checkpoint(path, variables_);
      facts.set("weights_hash", read_checkpoint_header(path).weights_hash);
      log_info(cat(is_finished() ? "already trained to " : "resuming from ", path));
    } else if (options_.init.empty()) {
      variables_.initialise();
    } else {
      import_weights(options_.init, variables_);
    }
    const int64_t own_bytes = rank_.plan.device_bytes();
    std::vector<int64_t> planned(rank_.ranks.size());
    rank_.ranks.all_gather(&own_bytes, planned.data(), sizeof own_bytes);
    facts.set("planned_device_bytes", Tree::list_of(planned));
    if (!rank_.is_first()) return;
    folder_.begin(options_.job, done_);
    folder_.update_summary(facts);
  }

  void take_step() {
    note_current_step(done_ + 1);
    const Stopwatch watch;
    executor_.train_step(done_, loader_.next());
    ++done_;
    // Logging is about to wait for the step anyway, and that time is the step's.
    if (is_due(options_.log_every) && rank_.is_first()) rank_.engine.wait();
    training_seconds_ += watch.seconds();
  }

  /// Over this start's steps, without evaluations and checkpoints.
  double samples_per_second() const {
    const int64_t samples =
        (done_ - options_.steps.begin) * data_.order.slots * data_.order.micro_batch;
    return static_cast<double>(samples) / training_seconds_;
  }

  Tree record_of(const char* kind, const Tree& metrics) const {
    const double epoch =
        static_cast<double>(done_) / static_cast<double>(data_.order.steps_per_epoch());
    Tree record = Tree::table({{"step", done_}, {"kind", kind}, {"epoch", epoch}});
    for (const std::string& name : metrics.keys()) record.set(name, metrics.at(name));
    return record;
  }

  /// Returns a note for the progress bar.
  std::string log_step() {
    const Tree metrics = evaluator_.last_step_metrics();
    if (!std::isfinite(metrics.at("loss").real())) {
      throw Error(cat("the loss is not finite at step ", done_, "; lower lr, set warmup_steps or",
                      " clip_norm, or normalise the data with mean and std"));
    }
    Tree record = record_of("train", metrics);
    record.set("lr", static_cast<double>(rank_.graph.scalars_at(done_ - 1).lr));
    folder_.add_metrics(record);
    std::string speed = cat(format_fixed(samples_per_second(), 0), " samples/s");
    log_info(
        cat("step ", done_, '/', options_.steps.end, ": ", format_metrics(metrics), ", ", speed));
    return speed;
  }

  bool is_checkpoint_due() {
    if (options_.checkpoint_steps > 0) return is_due(options_.checkpoint_steps);
    // Clocks differ, so one rank decides.
    bool due = is_finished() || since_checkpoint_.seconds() >= options_.checkpoint_seconds;
    rank_.ranks.broadcast(&due, sizeof due);
    return due;
  }

  void checkpoint() {
    const Path path = folder_.checkpoint_path(done_);
    const std::string hash =
        save_checkpoint(path, {done_, options_.job, options_.data}, rank_, variables_);
    summarise(Tree::table({{"weights_hash", hash}}));
    if (rank_.is_first()) folder_.prune_checkpoints(options_.keep_checkpoints);
    log_info(cat("saved ", path));
    since_checkpoint_.restart();
  }

  void evaluate_if_due() {
    if (data_.eval != nullptr && is_due(options_.eval_every)) evaluate("eval", *data_.eval);
  }

  void evaluate(const char* kind, Dataset& dataset) {
    const Tree metrics = evaluator_.evaluate(dataset);
    if (!rank_.is_first()) return;
    folder_.add_metrics(record_of(kind, metrics));
    folder_.update_summary(Tree::table({{kind, metrics}}));
    log_info(cat(kind, " at step ", done_, ": ", format_metrics(metrics), " on ",
                 count_of(metrics.at("samples").integer(), "sample")));
  }

  /// All ranks call this together, and only at a step that has a checkpoint.
  void summarise(Tree fields) {
    fields.set("step", done_);
    fields.set("peak_rss_bytes", largest_peak_rss_bytes(rank_.ranks));
    if (done_ > options_.steps.begin) fields.set("samples_per_second", samples_per_second());
    if (rank_.is_first()) folder_.update_summary(fields);
  }

  const Rank& rank_;
  const TrainingData& data_;
  const TrainingOptions& options_;
  RunFolder& folder_;
  Loader loader_;  // first, so that it reads while the rest is prepared
  Executor executor_;
  VariableStore variables_;
  Evaluator evaluator_;
  int64_t done_;  // steps
  double training_seconds_ = 0;
  Stopwatch since_checkpoint_;
};

}  // namespace

void train(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
           RunFolder& folder) {
  Trainer(rank, data, options, folder).run();
}

}  // namespace convoy
