#include "convoy/cluster/timing.h"

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

/// In float64, with no more than the baseline's vectors.
constexpr double scoring_flops_per_second = 3e9;

double host_bandwidth(const Layout& layout, const Rates& rates) {
  return rates.cpu_bandwidth * layout.threads;
}

double program_seconds(const ProgramWork& work, const Layout& layout, const Rates& rates) {
  constexpr double gpu_launch_seconds = 5e-6;
  if (!layout.on_gpu) {
    return (work.flops / rates.cpu_flops + work.bytes / rates.cpu_bandwidth) / layout.threads;
  }
  return std::max(work.flops / rates.gpu_flops + work.bytes / rates.gpu_bandwidth,
                  work.commands * gpu_launch_seconds) +
         work.link_bytes / rates.link_bandwidth + work.host_bytes / host_bandwidth(layout, rates);
}

/// Threads that share a lane wait for each other after every command.
double sharing_factor(const Work& work, const Layout& layout) {
  constexpr double loss_per_doubling = 0.15;
  const int64_t wanted = std::min<int64_t>(layout.threads, ceil_div(work.slots, layout.ranks()));
  if (work.most_lanes == 0 || work.most_lanes >= wanted) return 1;
  return 1 + loss_per_doubling * std::log2(static_cast<double>(wanted) / work.most_lanes);
}

/// For a rank's step: adding up and updating the host's variables, and streaming optimizer state.
double host_seconds(const Work& work, const Layout& layout, const Rates& rates) {
  const auto additions = static_cast<double>(ceil_div(work.slots, layout.ranks()) - 1);
  const double bytes =
      3 * additions * work.host_variable_bytes + work.host_update_bytes / layout.ranks();
  const double streamed =
      2 * std::min(work.streamed_state_bytes, work.state_bytes / layout.ranks());
  return bytes / host_bandwidth(layout, rates) + streamed / rates.link_bandwidth;
}

}  // namespace

double seconds_for(const Remainder& remainder, const Timings& timings) {
  const double work = static_cast<double>(remainder.steps) * timings.step +
                      static_cast<double>(remainder.eval_samples) * timings.eval_sample;
  const double timed_saves =
      remainder.seconds_between_saves > 0 ? work / remainder.seconds_between_saves : 0;
  const double saves = std::min(static_cast<double>(remainder.saves) + timed_saves,
                                static_cast<double>(remainder.steps));
  return timings.start + work + saves * timings.save;
}

Timings model_timings(const Work& work, int64_t checkpoint_bytes, const Layout& layout,
                      const Rates& rates) {
  const int ranks = layout.ranks();
  const double bandwidth = layout.on_gpu ? rates.gpu_bandwidth : host_bandwidth(layout, rates);
  // A rank sends all but its share of the sums, and receives all but its share of the results.
  const double exchange = 2 * work.variable_bytes * (ranks - 1) / ranks / rates.network_bandwidth;
  const auto slots = static_cast<double>(ceil_div(work.slots, ranks));
  return {
      .start = layout.on_gpu ? 15.0 : 1.0,
      .step = slots * program_seconds(work.train, layout, rates) * sharing_factor(work, layout) +
              (work.update_bytes - work.host_update_bytes) / ranks / bandwidth + exchange +
              host_seconds(work, layout, rates),
      .eval_sample = program_seconds(work.eval, layout, rates) /
                         static_cast<double>(work.micro_batch * ranks) +
                     work.scoring_flops / scoring_flops_per_second,
      .save = 0.02 + static_cast<double>(checkpoint_bytes) / rates.disk_bandwidth};
}

Timings complete_timings(const Timings& measured, const Timings& modelled) {
  Timings timings = measured;
  if (timings.eval_sample == 0) {
    timings.eval_sample = modelled.eval_sample * measured.step / modelled.step;
  }
  if (timings.save == 0) timings.save = modelled.save;
  return timings;
}

}  // namespace convoy
