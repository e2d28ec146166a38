#include "convoy/session/fit_problem.h"

#include <algorithm>

#include "convoy/engine/cpu.h"
#include "convoy/session/devices.h"

namespace convoy {
namespace {

int64_t excess_of(int64_t needed, const MemoryLimit& limit) {
  return limit.bytes > 0 ? std::max<int64_t>(needed - limit.bytes, 0) : 0;
}

}  // namespace

FitProblem::FitProblem(const Workload& workload, const RankLayout& where,
                       MemoryLimits memory_limits)
    : data(workload.data()),
      arrangement(where),
      limits(std::move(memory_limits)),
      stages_exchange(is_staged(workload.job().resources, where.ranks_on_gpu)),
      class_name_bytes(convoy::class_name_bytes(workload.graph(), data)) {
  use_graph(workload.graph());
}

void FitProblem::use_graph(const Graph& other) {
  graph = &other;
  unnamed_graph = std::make_shared<Graph>(other);
  std::string().swap(unnamed_graph->inputs);
  fitter = std::make_shared<Fitter>(*unnamed_graph, device());
  data.order.micro_batch = other.micro_batch;
  data.order.slots = other.slots;
  if (arrangement.on_gpu) return;
  std::vector<Command> commands;
  int64_t repeats = 0;
  for (const Program* program : other.programs()) {
    AbridgedCommands own = abridged_commands(*program, cpu_model());
    std::ranges::move(own.listed, std::back_inserter(commands));
    repeats += own.omitted;
  }
  cpu = cpu_overhead(commands, repeats);
}

Footprint FitProblem::footprint(const FittedGraph& with, const Savings& savings) const {
  FootprintOptions options{arrangement.ranks,   arrangement.ranks_on_node,
                           arrangement.threads, cpu,
                           stages_exchange,     savings,
                           is_first_ranks,      class_name_bytes};
  if (arrangement.on_gpu && !allows_cuda_graphs()) options.savings.skips_graphs = true;
  return footprint_of(with, data, options);
}

FitResult FitProblem::choice(const Savings& savings) const {
  return {savings, footprint(fitted(savings), savings)};
}

Excess FitProblem::excess(const Footprint& footprint) const {
  const int64_t host = total_of(footprint.host);
  const int sharers = arrangement.ranks_on_node;
  return {.gpu = excess_of(total_of(footprint.gpu), limits.gpu),
          .node = ceil_div(excess_of(checked_mul(host, sharers), limits.node), sharers),
          .process = excess_of(host + footprint.unbacked_bytes, limits.process),
          .data = std::max<int64_t>(footprint.data.least_bytes - footprint.data.allowed_bytes, 0)};
}

int64_t FitProblem::arena_memory(const Footprint& footprint) const {
  return total_of(arrangement.on_gpu ? footprint.gpu : footprint.host);
}

double FitProblem::step_seconds(const FittedGraph& with, const Savings& savings,
                                const Rates& rates) const {
  const Layout layout{arrangement.on_gpu, 1, arrangement.ranks, arrangement.threads};
  const double seconds = model_timings(work_with(with.work, savings), 0, layout, rates).step;
  if (savings.data_memory == 0) return seconds;
  // Reading runs beside the step, and matters only where it takes longer.
  TrainingData smaller = data;
  smaller.memory = savings.data_memory;
  const int64_t dropped = budget_for(data, arrangement.ranks).cached_rows -
                          budget_for(smaller, arrangement.ranks).cached_rows;
  const double bytes = static_cast<double>(dropped * data.order.row_bytes) /
                       static_cast<double>(data.order.steps_per_epoch());
  return std::max(seconds, bytes / rates.disk_bandwidth);
}

}  // namespace convoy
