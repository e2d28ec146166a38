#include "workload.h"

#include <random>

#include "convoy/base/hash.h"
#include "convoy/model/model.h"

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

}  // namespace

Workload::Workload(JobSpec job, Engine& engine)
    : graph_(graph_of(job)),
      plan_(make_plan(graph_, engine.model(), {.streams = engine.stream_count()})),
      transport_(make_direct_transport(engine, ranks_)),
      rank_(graph_, plan_, engine, ranks_, *transport_),
      executor_(rank_),
      variables_(rank_) {
  variables_.initialise();
  make_up_data(job.data.train);
}

/// Each image is noise over a pattern and a brightness that belong to its class.
void Workload::make_up_data(const SourceSpec& source) {
  const int64_t pixels = element_count(source.synthetic);
  const int64_t samples = made_up_batches * graph_.slots * graph_.micro_batch;
  std::mt19937 noise;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t label = sample % source.classes;
    labels_.push_back(static_cast<int32_t>(label));
    std::mt19937 pattern(label);
    for (int64_t i = 0; i < pixels; ++i) {
      const int64_t brightness = 128 * label / source.classes;
      images_.push_back(static_cast<std::byte>(brightness + pattern() % 96 + noise() % 32));
    }
  }
  for (int64_t first = 0; first < samples; first += graph_.micro_batch) {
    slots_.push_back({&images_[first * pixels], &labels_[first]});
  }
}

void Workload::train(int64_t steps) {
  for (const int64_t end = step_ + steps; step_ < end; ++step_) {
    const int64_t first = step_ % made_up_batches * graph_.slots;
    executor_.train_step(step_, std::span(slots_).subspan(first, graph_.slots));
  }
}

float Workload::metric(const std::string& name) {
  for (VariableId id = 0; id < std::ssize(graph_.variables); ++id) {
    if (graph_.variables[id].name == name) return variables_.read(id)[0];
  }
  throw Error(cat("the job has no metric named ", name));
}

double Workload::loss() {
  const double sum = metric("loss");
  return sum / metric("samples");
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
