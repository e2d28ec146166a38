#include "convoy/fit/forecast.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/units.h"
#include "convoy/cluster/cards.h"
#include "convoy/eval/evaluation.h"
#include "convoy/eval/sampler.h"
#include "reading_time.h"

namespace convoy {
namespace {

MemoryLimits limits_for(const ResourceSpec& asked, const std::optional<Site>& site,
                        const GpuTarget& gpu) {
  MemoryLimits limits;
  if (site) limits.node = {site->node_memory, "the site's nodes have"};
  if (site) limits.most_nodes = site->max_nodes;
  if (asked.gpu_memory == 0) {
    limits.gpu = {gpu.memory, site ? "the site's GPUs have" : "this machine's GPU has"};
  }
  if (!site && asked.memory == 0) limits.node = node_memory_limit();
  return limits;
}

/// A job's share of a node's RAM, going by its cores or GPUs. Sites that share out their nodes
/// mostly charge nothing for that much. Where the node is not described, it takes a modest guess.
int64_t fair_share_of_memory(const Site& site, const Layout& layout) {
  constexpr int64_t modest_bytes_per_core = int64_t{1} << 30;
  const int64_t cores = int64_t{layout.ranks_per_node} * layout.threads;
  if (site.node_memory == 0 || site.node_cores == 0) return cores * modest_bytes_per_core;
  const int gpus = layout.on_gpu ? site.node_gpus.value_or(0) : 0;
  return std::max(site.node_memory / site.node_cores * cores,
                  gpus > 0 ? site.node_memory / gpus * layout.ranks_per_node : 0);
}

void find_basis(const Site& site, Forecast& forecast) {
  forecast.measurements = find_measurements(forecast.fit.work.signature, site.name);
  const auto fitting = std::ranges::find_if(forecast.measurements, [&](const Measurement& known) {
    return known.is_for(forecast.request.layout) &&
           is_card_of_type(known.gpu, forecast.request.gpu_type);
  });
  if (fitting != forecast.measurements.end()) forecast.basis = *fitting;
}

/// The time that the rest of a run takes.
class RunTime {
 public:
  /// The forecast has its basis.
  RunTime(const TrainingJob& training, const Rates& rates, int64_t first_step,
          const Forecast& forecast)
      : reading(training, rates, forecast),
        remainder(training.remainder_after(first_step)),
        computing_(model_timings(forecast.fit.work, checkpoint_bytes(training),
                                 forecast.request.layout, rates)),
        eval_seconds_(reading.seconds_per_eval_sample()),
        hashing_seconds_(reading.hashing_seconds(first_step)) {
    if (!forecast.basis) return;
    Timings measured = forecast.basis->timings;
    measured.step_seconds -= reading.measured_delay_per_step();
    computing_ = complete_timings(measured, computing_);
    if (measured.eval_seconds_per_sample > 0) eval_seconds_ = 0;
    if (reading.is_measured() && forecast.basis->command == "train") hashing_seconds_ = 0;
  }

  double without_reading() const { return seconds_for(remainder, computing_); }

  /// Each job stages the data, and fills its caches, again.
  double in_jobs(int64_t jobs) const {
    const int64_t steps = std::max<int64_t>(ceil_div(remainder.steps, jobs), 1);
    Timings timings = computing_;
    timings.step_seconds +=
        reading.waiting_seconds(steps, computing_.step_seconds) / static_cast<double>(steps);
    timings.eval_seconds_per_sample += eval_seconds_;
    timings.start_seconds +=
        hashing_seconds_ + static_cast<double>(jobs) * reading.staging_seconds();
    return seconds_for(remainder, timings);
  }

  const ReadingTime reading;
  const Remainder remainder;

 private:
  Timings computing_;
  double eval_seconds_;
  double hashing_seconds_;
};

void choose_walltime(const ResourceSpec& asked, const Site& site, const RunTime& time,
                     Forecast& forecast) {
  const bool is_measured = forecast.basis.has_value();
  int64_t& walltime = forecast.request.walltime;
  walltime = allowed_walltime(walltime_to_request(time.in_jobs(1), is_measured), site);
  if (asked.walltime > 0) walltime = std::llround(std::ceil(asked.walltime));
  walltime = std::max<int64_t>(walltime, 1);
  const double staging = forecast.staging_seconds = time.reading.staging_seconds();
  const int64_t left = std::max<int64_t>(walltime - std::llround(staging), 1);
  const auto after_staging = [&](int64_t jobs) {
    return time.in_jobs(jobs) - static_cast<double>(jobs) * staging;
  };
  // More jobs fill more caches, which may call for more jobs again.
  int64_t jobs = 1;
  for (int round = 0; round < 8; ++round) {
    const double needed = std::ceil(after_staging(jobs) / static_cast<double>(left));
    jobs = std::max<int64_t>(jobs, std::llround(std::min(needed, 1e9)));
  }
  forecast.seconds = time.in_jobs(jobs);
  forecast.jobs = jobs_needed(after_staging(jobs), is_measured, left);
  if (forecast.jobs > 1 && 2 * left < walltime) {
    forecast.warnings.push_back(
        fmt::format("staging takes {} of each job's {}; set data.stage to false",
                    format_seconds(staging), format_walltime(walltime)));
  }
}

void estimate_time(const TrainingJob& training, const Site& site, int64_t first_step,
                   Forecast& forecast) {
  find_basis(site, forecast);
  const RunTime time(training, site.rates, first_step, forecast);
  choose_walltime(training.job().resources, site, time, forecast);
  forecast.reading_seconds = time.reading.seconds_per_step(time.remainder.steps);
  const double computing = time.without_reading();
  if (forecast.seconds - computing <= std::max(computing, 60.0)) return;
  if (time.reading.is_measured()) {
    forecast.warnings.push_back(fmt::format(
        "most of the time goes to reading the data, at the measured {}/s; more --memory, more "
        "nodes or data.stage may help",
        format_bytes(std::llround(*forecast.basis->read_bytes_per_second))));
    return;
  }
  forecast.warnings.push_back(fmt::format(
      "most of the time goes to reading the data, at up to {} GB/s for a node; bench or submit "
      "--probe would measure it, or set rates.disk_gbps in the site's profile",
      site.rates.disk_bandwidth / 1e9));
}

/// With room for the file system's own records.
int64_t scratch_to_request(int64_t staged_bytes) {
  return round_up(staged_bytes + staged_bytes / 50, 1 << 20);
}

void choose_memory(const ResourceSpec& asked, const Site& site, Forecast& forecast) {
  constexpr int64_t unit = 1 << 20;  // Schedulers take whole MiB.
  const Footprint& footprint = forecast.fit.footprint;
  const int64_t enough = memory_to_request(forecast.request.layout,
                                           total_of(footprint.host) + footprint.unbacked_bytes);
  // One more unit makes up for the rounding, which the job does before it sizes its cache.
  const int64_t caching = forecast.fit.caching.unplanned_node_bytes;
  const int64_t wanted = enough + (caching > 0 ? round_up(caching, unit) + unit : 0);
  int64_t& memory = forecast.request.node_memory;
  memory = site.node_memory > 0 ? std::min(wanted, site.node_memory / unit * unit) : wanted;
  if (asked.memory > 0) memory = round_up(asked.memory, unit);
  if (memory < enough && forecast.fit.fits()) {
    forecast.warnings.push_back(fmt::format(
        "{} on a node holds the ranks, but with the launcher and thread stacks they may take {}",
        format_bytes(memory), format_bytes(enough)));
  }
}

/// The checkpoints that are kept, the best and the one being written; the metrics and the log;
/// and the grids, which compression makes no larger. TensorBoard's file repeats metrics and grids.
int64_t disk_bytes_for(const TrainingJob& training) {
  constexpr int64_t bytes_per_record = 500;
  constexpr int64_t other_bytes = 64 << 10;
  const TrainSpec& train = training.job().train;
  const int64_t checkpoints =
      std::min(train.keep_checkpoints + (train.select_by.empty() ? 1 : 3), training.steps());
  const int64_t records =
      training.steps() / train.log_every + training.steps() / training.eval_every();
  Picture grid;
  if (const Graph& graph = training.graph(); draws_pictures(graph)) {
    grid = grid_shape(graph, usual_grid(graph).count);
  } else if (const Dataset* eval = training.data().eval) {
    grid = Evaluator::overlays_shape(*eval).value_or(grid);
  }
  const int64_t grid_bytes = ceil_div(training.steps(), training.eval_every()) * grid.height *
                             (grid.width * grid.channels + 1);
  int64_t copies = 0;
  for (const NetworkSpec& network : training.job().networks) {
    std::error_code gone;
    const auto size = network.module ? std::filesystem::file_size(network.module->file, gone) : 0;
    if (!gone) copies += static_cast<int64_t>(size);
  }
  return 2 * grid_bytes + copies + checked_mul(checkpoints, checkpoint_bytes(training)) +
         frozen_copy_bytes(training) + records * bytes_per_record + other_bytes;
}

TrainingData as_planned(const TrainingJob& training, const Forecast& forecast) {
  TrainingData data = training.data();
  data.cores = forecast.request.layout.threads;
  if (const int64_t larger = forecast.fit.caching.data_memory; larger > 0) data.memory = larger;
  return data;
}

}  // namespace

Forecast make_forecast(const TrainingJob& training, const Target& target, int64_t first_step) {
  const auto& [site, layout, gpu] = target;
  const ResourceSpec& asked = training.job().resources;
  const Site profile = site.value_or(Site());
  const int architecture = gpu.architecture;
  const bool needs_bf16 = layout.on_gpu && training.job().train.storage == DType::bf16;
  if (needs_bf16 && architecture > 0) require_bf16(gpu.name, architecture);
  MemoryLimits limits = limits_for(asked, site, gpu);
  if (site) limits.granted = fair_share_of_memory(*site, layout);
  limits.is_grant_still_to_ask = true;
  Forecast forecast{
      .request = {.layout = layout,
                  .gpu_type = gpu.type,
                  .node_scratch = scratch_to_request(training.staged_bytes())},
      .fit = check_fit(training,
                       {layout.on_gpu, layout.ranks(), layout.ranks_per_node, layout.threads},
                       limits, profile.rates, architecture),
      .disk_bytes = disk_bytes_for(training)};
  if (needs_bf16 && architecture == 0) {
    forecast.warnings.emplace_back(
        "bf16 needs a GPU of sm_80 or later, and the card is not known; give --gpu-type, or "
        "gpu_architecture in the site's profile");
  }
  estimate_time(training, profile, first_step, forecast);
  choose_memory(asked, profile, forecast);
  forecast.warnings.push_back(small_micro_batch_warning(training.job()));
  forecast.warnings.push_back(cropped_cases_warning(training));
  forecast.warnings.push_back(slow_chunks_warning(as_planned(training, forecast), layout.ranks()));
  std::erase(forecast.warnings, "");
  if (layout.on_gpu && asked.gpu_memory == 0 && profile.gpu_memory == 0) {
    forecast.warnings.emplace_back(
        "the GPU's size is not known, so that was not checked; give --gpu-memory");
  }
  if (layout.ranks() > training.graph().slots) {
    forecast.refusals.push_back(idle_ranks_message(training.graph(), layout.ranks()));
  }
  for (const std::string& excess : excesses(forecast.request, profile)) {
    forecast.refusals.push_back(fmt::format("the site '{}' cannot grant {}", profile.name, excess));
  }
  return forecast;
}

Scaling project_scaling(const Forecast& forecast, const Site& site) {
  const Layout& asked = forecast.request.layout;
  const int64_t room = asked.on_gpu ? site.node_gpus.value_or(0) : site.node_cores / asked.threads;
  Scaling scaling{project_ranks(forecast.fit.work, asked,
                                std::max(asked.ranks_per_node, static_cast<int>(room)), site.rates,
                                forecast.basis ? forecast.basis->timings.step_seconds : 0,
                                forecast.reading_seconds * asked.nodes)};
  std::erase_if(scaling.projections, [&](const Projection& one) {
    return site.max_nodes > 0 && one.layout.nodes > site.max_nodes;
  });
  for (const Projection& one : scaling.projections) {
    if (one.efficiency >= least_efficiency) scaling.advised_ranks = one.layout.ranks();
  }
  const auto is_wasteful = [&](const Projection& one) {
    return one.layout.ranks() > scaling.advised_ranks && one.layout.ranks() <= asked.ranks();
  };
  if (std::ranges::any_of(scaling.projections, is_wasteful)) {
    scaling.warning = fmt::format(
        "beyond {}, each rank is projected to work at under {} of a single rank's speed; ask for "
        "fewer ranks, or raise the batch",
        count_of(scaling.advised_ranks, "rank"), format_percent(least_efficiency));
  }
  return scaling;
}

std::string describe_basis(const Forecast& forecast) {
  if (!forecast.basis)
    return "modelled from FLOPs and the rates of memory and disks; bench or submit --probe would "
           "measure it";
  const Measurement& basis = *forecast.basis;
  return fmt::format("measured by {} on {}{}", basis.command, basis.host,
                     basis.gpu.empty() ? "" : ", " + basis.gpu);
}

std::string describe_request(const Request& request) {
  const Layout& layout = request.layout;
  return fmt::format("{} with {} of {}{} and {} of RAM{}, for {}", count_of(layout.nodes, "node"),
                     count_of(layout.ranks_per_node, "rank"), count_of(layout.threads, "core"),
                     layout.on_gpu ? ", " + count_of(layout.ranks_per_node, "GPU") : ", no GPU",
                     format_bytes(request.node_memory), layout.nodes > 1 ? " each" : "",
                     format_walltime(request.walltime));
}

}  // namespace convoy
