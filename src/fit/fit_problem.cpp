#include "convoy/fit/fit_search.h"

#include <algorithm>

namespace convoy {
namespace {

int64_t excess_of(int64_t needed, const MemoryLimit& limit) {
  return limit.bytes > 0 ? std::max<int64_t>(needed - limit.bytes, 0) : 0;
}

}  // namespace

FitProblem::FitProblem(const TrainingJob& job, const RankLayout& where, MemoryLimits memory_limits)
    : training(&job),
      data(job.data()),
      layout(where),
      limits(std::move(memory_limits)),
      stages_exchange(is_staged(job.job().resources, where.ranks_on_gpu)),
      class_name_bytes(convoy::class_name_bytes(job.graph(), data)) {
  use_graph(job.graph());
}

void FitProblem::use_graph(const Graph& other) {
  graph = &other;
  unnamed_graph = std::make_shared<Graph>(other);
  std::string().swap(unnamed_graph->inputs);
  fitter = std::make_shared<Fitter>(*unnamed_graph, device());
  data.order.micro_batch = other.micro_batch;
  data.order.slots = other.slots;
  if (!layout.on_gpu) cpu = training->cpu_overhead_of(other);
}

FitResult FitProblem::with(const Savings& savings) const {
  return {savings, footprint(fitted(savings), savings)};
}

Excess FitProblem::excess(const Footprint& footprint) const {
  const int64_t host = total_of(footprint.host);
  const int sharers = layout.ranks_on_node;
  return {.gpu = excess_of(total_of(footprint.gpu), limits.gpu),
          .node = ceil_div(excess_of(checked_mul(host, sharers), limits.node), sharers),
          .process = excess_of(host + footprint.unbacked_bytes, limits.process),
          .data = std::max<int64_t>(footprint.data.least_bytes - footprint.data.allowed_bytes, 0)};
}

int64_t FitProblem::arena_memory(const Footprint& footprint) const {
  return total_of(layout.on_gpu ? footprint.gpu : footprint.host);
}

double FitProblem::step_seconds(const FittedGraph& saving, const Savings& savings,
                                const Rates& rates) const {
  const Layout node{layout.on_gpu, 1, layout.ranks, layout.threads};
  const double seconds =
      model_timings(work_with(saving.work, savings), 0, node, rates).step_seconds;
  if (savings.data_memory == 0) return seconds;
  // Reading runs beside the step, and matters only where it takes longer.
  TrainingData smaller = data;
  smaller.memory = savings.data_memory;
  const int64_t dropped =
      budget_for(data, layout.ranks).cached_rows - budget_for(smaller, layout.ranks).cached_rows;
  const double bytes = static_cast<double>(dropped * data.order.row_bytes) /
                       static_cast<double>(data.order.steps_per_epoch());
  return std::max(seconds, bytes / rates.disk_bandwidth);
}

}  // namespace convoy
