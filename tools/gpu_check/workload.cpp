#include "workload.h"

#include <random>

#include "convoy/base/hash.h"
#include "convoy/model/model.h"
#include "convoy/runtime/metrics.h"

namespace convoy::gpu_check {
namespace {

constexpr int64_t made_up_batches = 2;

Graph graph_of(JobSpec& job) {
  const SourceSpec& source = job.data.train;
  if (source.synthetic.empty() || job.train.steps == 0) {
    throw InputError(
        cat(source.origin, ": gpu-check takes jobs with synthetic data and train.steps"));
  }
  job.fix_schedule_steps(job.train.steps);
  return build_model(job, {source.synthetic, DType::u8, source.classes}).graph;
}

/// Noise over a pattern and a brightness that belong to the class.
void add_image(const SourceSpec& source, int64_t label, std::mt19937& noise,
               std::vector<std::byte>& rows) {
  std::mt19937 pattern(label);
  const int64_t brightness = 128 * label / source.classes;
  for (int64_t i = element_count(source.synthetic); i > 0; --i) {
    rows.push_back(static_cast<std::byte>(brightness + pattern() % 96 + noise() % 32));
  }
}

/// It counts through the vocabulary.
void add_text(const JobSpec& job, int64_t first, std::vector<std::byte>& rows) {
  for (int64_t i = 0; i <= job.task.sequence_length; ++i) {
    const auto token = static_cast<int32_t>((first + i) % job.data.train.classes);
    const auto bytes = std::as_bytes(std::span(&token, 1));
    rows.insert(rows.end(), bytes.begin(), bytes.end());
  }
}

}  // namespace

Workload::Workload(JobSpec job, Engine& engine)
    : graph_(graph_of(job)),
      plan_(make_plan(graph_, engine.model(), {.streams = engine.stream_count()})),
      transport_(make_direct_transport(engine, ranks_)),
      rank_(graph_, plan_, engine, ranks_, *transport_),
      executor_(rank_),
      variables_(rank_) {
  variables_.initialise();
  make_up_data(job);
}

void Workload::make_up_data(const JobSpec& job) {
  const int64_t samples = made_up_batches * graph_.slots * graph_.micro_batch;
  std::mt19937 noise;
  for (int64_t sample = 0; sample < samples; ++sample) {
    labels_.push_back(static_cast<int32_t>(sample % job.data.train.classes));
    if (job.task.type == "language_model") {
      add_text(job, labels_.back(), rows_);
    } else {
      add_image(job.data.train, labels_.back(), noise, rows_);
    }
  }
  const int64_t row_bytes = std::ssize(rows_) / samples;
  for (int64_t first = 0; first < samples; first += graph_.micro_batch) {
    slots_.push_back({&rows_[first * row_bytes], &labels_[first]});
  }
}

void Workload::train(int64_t steps) {
  for (const int64_t end = step_ + steps; step_ < end; ++step_) {
    const int64_t first = step_ % made_up_batches * graph_.slots;
    executor_.train_step(step_, std::span(slots_).subspan(first, graph_.slots));
  }
}

double Workload::loss() {
  const char* name = graph_.phases.size() > 1 ? "discriminator_loss" : "loss";
  return last_step_metrics(rank_, step_).at(name).real();
}

std::string Workload::weights_hash() {
  Hasher hasher;
  for (VariableId id = 0; id < std::ssize(graph_.variables); ++id) {
    if (!graph_.variables[id].is_saved()) continue;
    const std::span<const float> values = variables_.read(id);
    hasher.add(values.data(), static_cast<int64_t>(values.size_bytes()));
  }
  return hasher.hex();
}

}  // namespace convoy::gpu_check
