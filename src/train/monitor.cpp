#include "monitor.h"

#include "convoy/base/log.h"
#include "convoy/eval/quality/distances.h"
#include "convoy/exec/metrics.h"
#include "convoy/io/image/pictures.h"
#include "convoy/os/process.h"
#include "convoy/os/signals.h"
#include "convoy/train/bench.h"
#include "divergence.h"

namespace convoy {

Monitor::Monitor(const Rank& rank, const TrainingData& data, const TrainingOptions& options,
                 RunFolder& folder, Timekeeper& times)
    : rank_(rank),
      data_(data),
      options_(options),
      folder_(folder),
      times_(times),
      evaluator_(rank, data.most_held_out_rows(), {.threads = data.cores, .draws_overlays = true}) {
  if (rank.is_first() && draws_pictures(rank.graph)) sampler_.emplace(rank);
}

void Monitor::begin(RunSummary changes) {
  changes.merge(options_.facts);
  changes.total_steps = options_.steps.end;
  if (const std::string& features = rank_.graph.scoring.features; !features.empty()) {
    changes.features = {features, distances_caveat};
    log_info("distances are in the features of {}, and {}", features, distances_caveat);
  }
  changes.planned_device_bytes = all_gather(rank_.ranks, rank_.plan.device_bytes());
  if (!rank_.is_first()) return;
  folder_.begin(options_.job, options_.steps.begin);
  folder_.update_summary(changes);
}

Tree Monitor::evaluate(const char* kind, int64_t step, Dataset& dataset) {
  const Stopwatch watch;
  Tree metrics = evaluator_.evaluate(dataset);
  times_.note_evaluation(watch.seconds(), dataset.info().rows);
  if (!rank_.is_first()) return metrics;
  folder_.add_metrics(metrics_line(kind, step, metrics));
  Tree details = evaluator_.details();
  // A step has one picture, and the test shares its step with an evaluation.
  if (&dataset != data_.eval && data_.eval != nullptr) {
    details.erase("overlays");
  } else if (const std::optional<Picture> overlays = evaluator_.overlays()) {
    folder_.add_grid(step, [&](const Path& path) { write_png(path, *overlays); });
  }
  folder_.write_details(kind, step, details);
  log_info("{} at step {}: {} on {}", kind, step, format_metrics(metrics),
           count_of(metrics.at("samples").integer(), "sample"));
  return metrics;
}

void Monitor::report(int64_t step, const RunSummary& changes) {
  RunSummary all{.reached_step = step, .peak_rss_bytes = largest_peak_rss_bytes(rank_.ranks)};
  const int64_t steps_left = options_.steps.end - step;
  const int64_t rows_left =
      ceil_div(steps_left, options_.spec.eval_every) * data_.eval_rows() + data_.test_rows();
  times_.summarise(rank_.ranks, steps_left, rows_left, all);
  if (options_.used_gpu_bytes) all.used_gpu_bytes = options_.used_gpu_bytes();
  all.merge(changes);
  if (rank_.is_first()) folder_.update_summary(all);
}

std::string Monitor::log_step(int64_t step, Executor& executor,
                              std::span<const MicroBatch> batches) {
  const Tree metrics = last_step_metrics(rank_, step);
  if (const std::string* name = skips_bad_steps(rank_.graph) ? find_bad_loss(rank_) : nullptr) {
    log_warning(
        "the {} is not finite at step {}, so that step was skipped; loss scaling cannot fix a loss "
        "itself, so lower lr, or use precision = \"bf16\"",
        *name, step);
  }
  Tree line = metrics_line("train", step, metrics);
  line.merge(check_loss_scales(rank_, executor, step, batches));
  for (const Phase& phase : rank_.graph.phases) {
    line.set(phase.name.empty() ? "lr" : phase.name + "_lr",
             static_cast<double>(phase.scalars_at(step - 1).lr));
  }
  folder_.add_metrics(line);
  std::string speed = fmt::format("{:.0f} samples/s", times_.samples_per_second());
  log_info("step {}/{}: {}, {}", step, options_.steps.end, format_metrics(metrics), speed);
  return speed;
}

void Monitor::draw_samples(int64_t step) {
  if (!sampler_) return;
  const Stopwatch watch;
  Dataset* inputs = data_.eval != nullptr ? data_.eval : data_.train;
  const Picture grid = sampler_->grid(usual_grid(rank_.graph), inputs);
  folder_.add_grid(step, [&](const Path& path) { write_png(path, grid); });
  times_.note_grid(watch.seconds());
}

void Monitor::record_layer_times(int64_t step, Executor& executor, const MicroBatch& batch) {
  const int64_t micro_batches = (options_.steps.end - step) * rank_.plan.slots.size();
  const int rounds = static_cast<int>(std::clamp<int64_t>(micro_batches / 100, 1, 5));
  if (pause_signal() != 0 || !times_.has_time_to_time_layers(rounds)) return;
  folder_.write_layer_times({.device = rank_.engine.model().name,
                             .micro_batch = rank_.graph.micro_batch,
                             .rounds = rounds,
                             .layers = time_layers(rank_, executor, batch, rounds)});
}

Tree Monitor::metrics_line(const char* kind, int64_t step, const Tree& metrics) const {
  const double epoch =
      static_cast<double>(step) / static_cast<double>(data_.order.steps_per_epoch());
  Tree line = Tree::table({{"step", step}, {"kind", kind}, {"epoch", epoch}});
  line.merge(metrics);
  return line;
}

}  // namespace convoy
