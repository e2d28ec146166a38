#include "setup.h"

#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/runtime/cores.h"
#include "devices.h"
#include "fit.h"

namespace convoy::cli {
namespace {

int ranks_on_this_node(Communicator& ranks) {
  const std::string node = name_of_node();
  return static_cast<int>(std::ranges::count(all_gather_text(ranks, node), node));
}

/// Returns the planned host bytes.
int64_t require_fit(const Workload& workload, Launch& launch) {
  Communicator& ranks = *launch.ranks;
  const Arrangement arrangement{.on_gpu = launch.engine->model().runs_ahead,
                                .ranks = ranks.size(),
                                .ranks_on_node = ranks_on_this_node(ranks),
                                .threads = launch.threads};
  int64_t host_bytes = 0;
  if (ranks.rank() == 0) {
    const Fit fit = check_fit(workload, arrangement, {node_memory_limit(), process_memory_limit()});
    fit.require();
    host_bytes = total_of(fit.footprint.host);
  }
  ranks.broadcast(&host_bytes, sizeof host_bytes);
  return host_bytes;
}

}  // namespace

std::string name_of_node() {
  return cat(find_own_cores().host, ' ', environment("SLURMD_NODENAME"));
}

Tree start_device(const JobSpec& job, const Arguments& arguments, Launch& launch) {
  const int ranks = launch.ranks->size();
  if (arguments.has("ranks") && job.resources.ranks != ranks) {
    throw InputError(cat("--ranks is ", job.resources.ranks, ", but the launcher started ", ranks,
                         "; pass -np ", job.resources.ranks,
                         " to mpirun, under PBS with a host file,",
                         " and use the mpirun of the MPI that convoy was built with"));
  }
  return start_device({job.resources, job.train.tf32, arguments.has("debug-sync")}, launch);
}

Setup::Setup(const Workload& workload, Launch& launch) {
  const JobSpec& job = workload.job();
  const Graph& graph = workload.graph();
  const DatasetInfo& info = workload.data().train->info();
  Communicator& ranks = *launch.ranks;
  Engine& engine = *launch.engine;
  log_info(cat("job ", job.name, ": ", graph.parameter_count(), " parameters, ", info.rows,
               " samples of ", format_shape(info.image_shape), ", batch ", job.train.batch, " in ",
               count_of(graph.slots, "slot"), " of ", graph.micro_batch));
  if (ranks.size() > graph.slots) log_warning(idle_ranks_message(graph, ranks.size()));
  planned_host_bytes_ = require_fit(workload, launch);
  const std::string slow = slow_chunks_warning(workload.data(), ranks.size());
  if (!slow.empty()) log_warning(slow);
  plan_ = make_plan(graph, engine.model(), {ranks.rank(), ranks.size(), engine.stream_count()});
  log_info(cat("memory per rank: ", format_bytes(plan_.device_bytes()), " on the ",
               engine.model().name, " device, and at most ", format_bytes(planned_host_bytes_),
               " of RAM in all"));
  rank_.emplace(graph, plan_, engine, ranks, *launch.transport);
}

void keep_timings(const Workload& workload, const std::string& site, const char* command,
                  const Tree& facts, int64_t steps, const Timings& timings) {
  const bool is_telling = steps >= 10 || (steps >= 2 && timings.step >= 1);
  if (!is_telling) return;
  record_measurement(workload.work().signature,
                     {.site = site,
                      .host = find_own_cores().host,
                      .command = command,
                      .gpu = facts.get("gpu").text_or("name", ""),
                      .ranks = static_cast<int>(facts.at("ranks").integer()),
                      .threads = static_cast<int>(facts.at("threads").integer()),
                      .timings = timings});
}

}  // namespace convoy::cli
