#include "convoy/session/bench.h"

#include <algorithm>

#include "convoy/engine/cpu.h"
#include "convoy/plan/work.h"
#include "devices.h"
#include "setup.h"

namespace convoy {

BenchResult bench(Session& session, const BenchOptions& options) {
  const JobSource source(options.job);
  const JobSpec job = source.load(source.single_point());
  const std::string site = source.site_name(job);
  const DeviceFacts facts = start_device(job, options.job, options.debug_sync, session);
  Workload workload(job);
  const Setup setup(workload, source, session);
  const Rank& rank = setup.rank();
  TimingOptions timing = options.timing;
  if (options.loader) {
    // An epoch of patches from a few cases would time only the readers' start.
    const int64_t least_steps = job.data.patch ? 100 : 1;
    if (timing.steps == 0)
      timing.steps = std::max(workload.data().order.steps_per_epoch(), least_steps);
    return {.loader = time_loader(rank, workload.data(), timing), .facts = to_tree(facts)};
  }
  BenchResult result{.times = time_steps(rank, workload.data(), timing),
                     .facts = to_tree(facts),
                     .convolutions = setup.convolutions(),
                     .arena_bytes = rank.plan.device_bytes()};
  if (!session.is_first()) return result;
  result.facts.merge(setup.facts());
  if (facts.gpu) result.used_gpu_bytes = used_gpu_bytes(*session.engine, facts);
  if (timing.profile) {
    const Work work = work_of(rank.graph);
    result.update_bytes = work.update_bytes + work.rounding_bytes;
    if (!facts.gpu) result.peak_flops = measure_cpu_peak_flops() * session.threads;
  }
  if (!options.debug_sync) {
    const StepTimes& times = result.times;
    setup.keep_timings(site, "bench", facts,
                       {.start_seconds = times.first_step_seconds,
                        .step_seconds = times.mean_step_seconds,
                        .steps = times.steps},
                       times.reading, times.data_wait_share * times.mean_step_seconds,
                       times.undisturbed_step_seconds);
  }
  return result;
}

Tree to_tree(const BenchResult& result) {
  Tree tree = result.loader ? to_tree(*result.loader) : to_tree(result.times);
  tree.merge(result.facts);
  return result.loader ? tree : to_tree(result, tree);
}

}  // namespace convoy
