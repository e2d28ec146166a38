#include "convoy/cluster/timing.h"

#include <algorithm>
#include <cmath>

#include "convoy/plan/accumulation.h"

namespace convoy {
namespace {

/// In float64, with no more than the baseline's vectors.
constexpr double scoring_flops_per_second = 3e9;

double host_bandwidth(const Layout& layout, const Rates& rates) {
  return rates.cpu_bandwidth * layout.threads;
}

/// How many slots a rank works on at a time.
int64_t lanes_of(const Work& work, const Layout& layout) {
  const int streams = layout.on_gpu ? gpu_lanes(work) : layout.threads;
  return std::min<int64_t>({streams, ceil_div(work.slots, layout.ranks()),
                            work.most_lanes > 0 ? work.most_lanes : streams});
}

/// A slot's share of the time, while the lanes work side by side.
double program_seconds(const ProgramWork& program, const Work& work, const Layout& layout,
                       const Rates& rates) {
  if (!layout.on_gpu) {
    return (program.flops / rates.cpu_flops + program.bytes / rates.cpu_bandwidth) / layout.threads;
  }
  // Estimates: a lane idles between two launches, which other lanes fill, and without graphs the
  // host must keep up too.
  const bool uses_graphs = work.uses_graphs && program.link_bytes == 0;
  const double gap_seconds = uses_graphs ? 2e-6 : 3e-6;
  const double launch_seconds = uses_graphs ? 0 : 5e-6;
  const double device =
      (program.flops - program.half_flops) / rates.gpu_flops +
      program.half_flops / rates.gpu_half_flops + program.bytes / rates.gpu_bandwidth +
      program.commands * gap_seconds / static_cast<double>(lanes_of(work, layout));
  return std::max(device, program.commands * launch_seconds) +
         program.link_bytes / rates.link_bandwidth +
         program.host_bytes / host_bandwidth(layout, rates);
}

/// A factor on a program's time: threads that share a lane wait for each other after every command.
double sharing_loss(const Work& work, const Layout& layout) {
  constexpr double loss_per_doubling = 0.15;
  if (layout.on_gpu) return 1;
  return 1 + loss_per_doubling *
                 std::log2(layout.threads / static_cast<double>(lanes_of(work, layout)));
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

/// What the moves of spilled sums add to a step. Most of them run beside the slots.
double spill_seconds(const Work& work, const Layout& layout, const Rates& rates) {
  if (work.most_sum_buffers == 0) return 0;
  const int rank = rank_with_most_buffers(layout.ranks(), work.slots);
  return spilling_seconds(share_of({0, work.slots}, layout.ranks(), rank), work.slots,
                          work.most_sum_buffers, program_seconds(work.train, work, layout, rates),
                          (work.variable_bytes - work.host_variable_bytes) / rates.link_bandwidth);
}

/// A rank's step, without the exchange.
double compute_seconds(const Work& work, const Layout& layout, const Rates& rates) {
  const double bandwidth = layout.on_gpu ? rates.gpu_bandwidth : host_bandwidth(layout, rates);
  const auto slots = static_cast<double>(ceil_div(work.slots, layout.ranks()));
  return slots * program_seconds(work.train, work, layout, rates) * sharing_loss(work, layout) +
         (work.update_bytes - work.host_update_bytes) / layout.ranks() / bandwidth +
         work.rounding_bytes / bandwidth + host_seconds(work, layout, rates) +
         spill_seconds(work, layout, rates);
}

/// One round, in which every rank sends `bytes` to each of so many peers on its node and on others.
double round_seconds(double bytes, int near, int far, const Layout& layout, const Rates& rates) {
  return near * (rates.node_latency + bytes / rates.node_bandwidth) +
         far * (rates.network_latency + bytes * layout.ranks_per_node / rates.network_bandwidth);
}

/// It follows plan/exchange.cpp: the sums go out, and the results come back.
double bucket_seconds(double bytes, const Work& work, const Layout& layout, const Rates& rates) {
  const int ranks = layout.ranks();
  if (ranks_hold_equal_subtrees(ranks, work.slots)) {
    double seconds = 0;
    for (int bit = 1; bit < ranks; bit *= 2) {
      const int near = bit < layout.ranks_per_node ? 1 : 0;
      seconds += 2 * round_seconds(bytes / (2 * bit), near, 1 - near, layout, rates);
    }
    return seconds;
  }
  size_t subtrees = 1;
  for (int rank = 0; rank < ranks; ++rank) {
    subtrees =
        std::max(subtrees, subtrees_of(share_of({0, work.slots}, ranks, rank), work.slots).size());
  }
  return static_cast<double>(subtrees + 1) * round_seconds(bytes / ranks, layout.ranks_per_node - 1,
                                                           ranks - layout.ranks_per_node, layout,
                                                           rates);
}

/// What the exchange adds to a step. On GPUs all buckets but one travel beside the last slots'
/// backward passes and the first ones' forward passes, for as long as those last.
double exchange_seconds(const Work& work, const Layout& layout, const Rates& rates) {
  if (!layout.on_gpu || !work.overlaps_exchange) {
    return bucket_seconds(work.variable_bytes, work, layout, rates);
  }
  const auto buckets = static_cast<double>(most_buckets_for(work.variable_bytes));
  const double each = bucket_seconds(work.variable_bytes / buckets, work, layout, rates);
  const double beside = static_cast<double>(lanes_of(work, layout)) *
                        program_seconds(work.train, work, layout, rates);
  return each + std::max((buckets - 1) * each - beside, 0.0);
}

}  // namespace

double seconds_for(const Remainder& remainder, const Timings& timings) {
  const double work = static_cast<double>(remainder.steps) * timings.step_seconds +
                      static_cast<double>(remainder.eval_samples) * timings.eval_seconds_per_sample;
  const double timed_saves =
      remainder.seconds_between_saves > 0 ? work / remainder.seconds_between_saves : 0;
  const double saves = std::min(static_cast<double>(remainder.saves) + timed_saves,
                                static_cast<double>(remainder.steps));
  return timings.start_seconds + work + saves * timings.save_seconds;
}

Timings model_timings(const Work& work, int64_t checkpoint_bytes, const Layout& layout,
                      const Rates& rates) {
  return {
      .start_seconds = layout.on_gpu ? 15.0 : 1.0,
      .step_seconds = compute_seconds(work, layout, rates) + exchange_seconds(work, layout, rates),
      .eval_seconds_per_sample = program_seconds(work.eval, work, layout, rates) *
                                     sharing_loss(work, layout) /
                                     static_cast<double>(work.micro_batch * layout.ranks()) +
                                 work.scoring_flops / scoring_flops_per_second,
      .save_seconds = 0.02 + static_cast<double>(checkpoint_bytes) / rates.disk_bandwidth};
}

std::vector<Projection> project_ranks(const Work& work, const Layout& layout, int most_per_node,
                                      const Rates& rates, double measured_step, double read_step) {
  const double measured_compute =
      std::max(measured_step - exchange_seconds(work, layout, rates), measured_step / 2);
  const double scale =
      measured_step > 0 ? measured_compute / compute_seconds(work, layout, rates) : 1;
  std::vector<Projection> all;
  for (int ranks = 1; ranks <= std::min<int64_t>(work.slots, 1024); ++ranks) {
    if (work.slots % ranks != 0) continue;
    Layout other = layout;
    other.nodes = static_cast<int>(ceil_div(ranks, most_per_node));
    while (ranks % other.nodes != 0) ++other.nodes;
    other.ranks_per_node = ranks / other.nodes;
    const double exchange = exchange_seconds(work, other, rates);
    const double step =
        std::max(scale * compute_seconds(work, other, rates) + exchange, read_step / other.nodes);
    all.push_back({other, step, exchange, all.empty() ? 1 : all[0].step / (ranks * step)});
  }
  return all;
}

Timings complete_timings(const Timings& measured, const Timings& modelled) {
  Timings timings = measured;
  if (timings.eval_seconds_per_sample == 0) {
    timings.eval_seconds_per_sample =
        modelled.eval_seconds_per_sample * measured.step_seconds / modelled.step_seconds;
  }
  if (timings.save_seconds == 0) timings.save_seconds = modelled.save_seconds;
  return timings;
}

}  // namespace convoy
