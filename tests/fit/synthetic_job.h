#pragma once

#include "convoy/fit/training_job.h"
#include "convoy/model/model.h"
#include "support/sample_job.h"

namespace convoy {

constexpr int64_t one_mib = 1 << 20;

/// Six convolutions with 8 MiB of activations each, and a head of 8 MiB of weights. A batch is four
/// micro-batches.
constexpr const char* deep_job = R"(
data.train = { synthetic = [64, 64, 3], samples = 1024, classes = 16 }
blocks.unit.layers = [{ type = "conv", channels = 32, kernel = 3, padding = 1 }, { type = "tanh" }]
networks.model.layers = [
  { type = "unit", repeat = 6 },
  { type = "flatten" },
  { type = "dense", units = 16, name = "head" },
]
optimizer.type = "adam"
train = { steps = 1000, batch = 64, micro_batch = 16, log_every = 10 }
)";

/// That job, with nothing that needs a file or an engine.
class SyntheticJob final : public TrainingJob {
 public:
  explicit SyntheticJob(const std::vector<std::string>& settings = {})
      : TrainingJob(load_text(deep_job, settings)) {
    data_.train = rows_.get();
    data_.order = {.rows = rows_->info().rows,
                   .row_bytes = rows_->info().row_bytes(),
                   .slots = job_.train.slots(),
                   .micro_batch = job_.train.micro_batch,
                   .window_bytes = job_.data.shuffle_window_bytes};
    steps_ = job_.train.steps;
    job_.fix_schedule_steps(steps_);
    graph_ = graph_with([](JobSpec&) {});
  }

  Graph graph_with(const std::function<void(JobSpec&)>& change) const override {
    JobSpec job = job_;
    change(job);
    return build_model(job, {.image = rows_->info().image_shape, .classes = 16}).graph;
  }
  int64_t staged_bytes() const override { return staged; }
  CpuOverhead cpu_overhead_of(const Graph& /*graph*/) const override { return {}; }

  int64_t staged = 0;

 private:
  std::unique_ptr<Dataset> rows_ = synthetic_dataset({64, 64, 3}, 1024, 16, {});
};

}  // namespace convoy
