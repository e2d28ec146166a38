#include "convoy/session/forecast.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/units.h"
#include "convoy/cluster/cards.h"
#include "convoy/eval/sampler.h"
#include "convoy/os/cores.h"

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

void estimate_time(const Workload& workload, const Site& site, int64_t first_step,
                   Forecast& forecast) {
  const Layout& layout = forecast.request.layout;
  Timings timings =
      model_timings(forecast.fit.work, checkpoint_bytes(workload.graph()), layout, site.rates);
  forecast.measurements = find_measurements(forecast.fit.work.signature, site.name);
  const std::string gpu_type = lowercase(forecast.request.gpu_type);
  const auto fitting = std::ranges::find_if(forecast.measurements, [&](const Measurement& known) {
    return known.is_for(layout) && contains(lowercase(known.gpu), gpu_type);
  });
  const Remainder remainder = workload.remainder_after(first_step);
  ReadingTime& reading = forecast.reading;
  reading = reading_time(workload, forecast.fit.footprint.data, first_step, layout, site.rates);
  if (fitting != forecast.measurements.end()) {
    forecast.basis = *fitting;
    timings = complete_timings(fitting->timings, timings);
    reading.step = 0;  // A measured step has waited for its rows.
    if (fitting->timings.eval_sample > 0) reading.eval_sample = 0;
  }
  const double computing = seconds_for(remainder, timings);
  // Training rows are read beside the steps, and held-out rows in between.
  timings.step = std::max(timings.step, reading.step);
  timings.eval_sample += reading.eval_sample;
  timings.start += reading.staging + reading.hashing;
  forecast.seconds = seconds_for(remainder, timings);
  if (forecast.seconds - computing > std::max(computing, 60.0)) {
    forecast.warnings.push_back(
        fmt::format("most of the time goes to reading the data, at {} GB/s for a node; if the "
                    "disks are faster, set rates.disk_gbps in the site's profile",
                    site.rates.disk_bandwidth / 1e9));
  }
}

void choose_walltime(const ResourceSpec& asked, const Site& site, Forecast& forecast) {
  const int64_t whole = walltime_to_request(forecast.seconds, forecast.basis.has_value());
  int64_t& walltime = forecast.request.walltime;
  walltime =
      site.max_walltime > 0 ? std::min<int64_t>(whole, std::llround(site.max_walltime)) : whole;
  if (asked.walltime > 0) walltime = std::llround(std::ceil(asked.walltime));
  walltime = std::max<int64_t>(walltime, 1);
  // Each job of a chain stages the data again.
  const double staging = forecast.reading.staging;
  const int64_t left = std::max<int64_t>(walltime - std::llround(staging), 1);
  forecast.jobs = jobs_needed(forecast.seconds - staging, forecast.basis.has_value(), left);
  if (forecast.jobs > 1 && 2 * left < walltime) {
    forecast.warnings.push_back(
        fmt::format("staging takes {} of each job's {}; set data.stage to false",
                    format_seconds(staging), format_walltime(walltime)));
  }
}

void choose_memory(const ResourceSpec& asked, const Site& site, Forecast& forecast) {
  constexpr int64_t mib = 1 << 20;
  const Footprint& footprint = forecast.fit.footprint;
  const int64_t enough = memory_to_request(forecast.request.layout,
                                           total_of(footprint.host) + footprint.unbacked_bytes);
  int64_t& memory = forecast.request.node_memory;
  memory = site.node_memory > 0 ? std::min(enough, site.node_memory / mib * mib) : enough;
  if (asked.memory > 0) memory = round_up(asked.memory, mib);
  if (memory < enough && forecast.fit.fits()) {
    forecast.warnings.push_back(fmt::format(
        "{} on a node holds the ranks, but with the launcher and thread stacks they may take {}",
        format_bytes(memory), format_bytes(enough)));
  }
}

/// The checkpoints that are kept, the best and the one being written; the metrics and the log;
/// and the grids, which compression makes no larger. TensorBoard's file repeats metrics and grids.
int64_t disk_bytes_for(const Workload& workload) {
  constexpr int64_t bytes_per_record = 500;
  constexpr int64_t other_bytes = 64 << 10;
  const TrainSpec& train = workload.job().train;
  const int64_t checkpoints =
      std::min(train.keep_checkpoints + (train.select_by.empty() ? 1 : 3), workload.steps());
  const int64_t records =
      workload.steps() / train.log_every + workload.steps() / workload.eval_every();
  int64_t grid_bytes = 0;
  if (const Graph& graph = workload.graph(); draws_pictures(graph)) {
    const Picture grid = grid_shape(graph, usual_grid(graph).count);
    grid_bytes = ceil_div(workload.steps(), workload.eval_every()) * grid.height *
                 (grid.width * grid.channels + 1);
  }
  return 2 * grid_bytes + checked_mul(checkpoints, checkpoint_bytes(workload.graph())) +
         records * bytes_per_record + other_bytes;
}

}  // namespace

Layout layout_for(const Workload& workload, const std::optional<Site>& site) {
  const ResourceSpec& asked = workload.job().resources;
  Layout layout =
      choose_layout(asked, site.value_or(Site()), takes_gpu(asked, site), workload.graph().slots);
  if (!site && !layout.on_gpu && asked.threads == 0) {
    layout.threads = default_threads(std::vector(layout.ranks_per_node, find_own_cores()), 0);
  }
  return layout;
}

Forecast make_forecast(const Workload& workload, const std::optional<Site>& site,
                       const Layout& layout, int64_t first_step) {
  const ResourceSpec& asked = workload.job().resources;
  const Site profile = site.value_or(Site());
  const GpuTarget gpu = layout.on_gpu ? find_gpu_target(asked, site) : GpuTarget();
  const int architecture = gpu.architecture;
  const bool needs_bf16 = layout.on_gpu && workload.job().train.storage == DType::bf16;
  if (needs_bf16 && architecture > 0) require_bf16(gpu.name, architecture);
  Forecast forecast{
      .request = {.layout = layout, .gpu_type = gpu.type},
      .gpu = gpu,
      .fit = check_fit(workload,
                       {layout.on_gpu, layout.ranks(), layout.ranks_per_node, layout.threads},
                       limits_for(asked, site, gpu), profile.rates, architecture),
      .disk_bytes = disk_bytes_for(workload)};
  if (needs_bf16 && architecture == 0) {
    forecast.warnings.emplace_back(
        "bf16 needs a GPU of sm_80 or later, and the card is not known; give --gpu-type, or "
        "gpu_architecture in the site's profile");
  }
  estimate_time(workload, profile, first_step, forecast);
  choose_walltime(asked, profile, forecast);
  choose_memory(asked, profile, forecast);
  if (std::string few = small_micro_batch_warning(workload.job()); !few.empty()) {
    forecast.warnings.push_back(std::move(few));
  }
  const std::string slow = slow_chunks_warning(workload.data(), layout.ranks());
  if (!slow.empty()) forecast.warnings.push_back(slow);
  if (layout.on_gpu && asked.gpu_memory == 0 && profile.gpu_memory == 0) {
    forecast.warnings.emplace_back(
        "the GPU's size is not known, so that was not checked; give --gpu-memory");
  }
  return forecast;
}

std::vector<std::string> refusals_of(const Workload& workload, const Request& request,
                                     const Site& site) {
  std::vector<std::string> refusals;
  if (const int ranks = request.layout.ranks(); ranks > workload.graph().slots) {
    refusals.push_back(idle_ranks_message(workload.graph(), ranks));
  }
  for (const std::string& excess : excesses(request, site)) {
    refusals.push_back(fmt::format("the site '{}' cannot grant {}", site.name, excess));
  }
  return refusals;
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

Tree request_tree(const Request& request) {
  const Layout& layout = request.layout;
  return Tree::table({{"device", layout.device()},
                      {"nodes", layout.nodes},
                      {"ranks", layout.ranks()},
                      {"threads", layout.threads},
                      {"node_memory_bytes", request.node_memory},
                      {"walltime_seconds", request.walltime}});
}

}  // namespace convoy
