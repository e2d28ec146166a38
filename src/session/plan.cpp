#include "convoy/session/plan.h"

#include <algorithm>

#include "convoy/base/plugin.h"
#include "convoy/engine/cuda.h"
#include "convoy/graph/print.h"
#include "run_checks.h"
#include "target.h"

namespace convoy {
namespace {

std::vector<LayerCost> layer_costs(const Graph& graph, const Work& work) {
  std::vector<LayerCost> layers;
  for (const LayerInfo& layer : graph.layers) {
    const Shape& shape = layer.output.shape;
    const auto flops = work.train.flops_by_layer.find(layer.name);
    layers.push_back({layer.name, layer.type, Shape(shape.begin() + 1, shape.end()),
                      layer.parameters, layer.activation_bytes,
                      flops != work.train.flops_by_layer.end() ? flops->second : 0.0});
  }
  return layers;
}

std::vector<MeasuredChoice> measured_choices(const Forecast& forecast, int64_t batch) {
  auto choices = transformed(forecast.measurements, [&](const Measurement& known) {
    return MeasuredChoice{known.layout().describe(), known.gpu, known.host,
                          static_cast<double>(batch) / known.timings.step_seconds};
  });
  std::ranges::sort(choices, std::greater(), &MeasuredChoice::samples_per_second);
  return choices;
}

std::vector<std::string> advice_for(const Workload& workload, const Target& target,
                                    const PlanResult& result) {
  const Forecast& forecast = result.forecast;
  std::vector<std::string> advice = forecast.fit.advice;
  append(advice, forecast.warnings);
  if (target.layout.on_gpu && !std::filesystem::exists(plugin_path("cuda"))) {
    advice.emplace_back("this convoy was built without CUDA, and cannot run on a GPU");
  }
  if (!result.scaling.warning.empty()) advice.push_back(result.scaling.warning);
  if (target.layout.on_gpu && forecast.fit.fits()) {
    append(advice, costs_of_settings(workload, target.gpu, target.layout.ranks()));
  }
  return advice;
}

/// Asks the real cuDNN for its plans for a typical card of the architecture, which is 0 if unknown.
ConvReview review_convolutions_for(const Graph& graph, int architecture, bool tf32) {
  if (!uses_cudnn(graph, tf32)) return {};
  if (architecture == 0)
    return {.unchecked = "the card is not known; give --gpu-type, such as a100"};
  try {
    const CudaPlugin& cuda = load_cuda();
    return review_convolutions(graph, tf32, [&](const ConvCommand& command) {
      return cuda.choice_on(architecture, tf32, command);
    });
  } catch (const Error& error) {
    return {.unchecked = error.what()};
  }
}

/// Of a sweep's points, one that cannot run, or else the one that needs the most memory.
SweepPoint largest_point(const JobSource& source) {
  const std::vector<SweepPoint> points = source.points();
  if (points.size() == 1) return points[0];
  std::vector<std::tuple<bool, int64_t, double>> needs;
  for (const SweepPoint& point : points) {
    const Workload workload(source.load(point));
    const Target target = find_target(workload, source.find_site(workload.job()));
    const Forecast forecast = make_forecast(workload, target, 0);
    const Footprint& footprint = forecast.fit.footprint;
    needs.emplace_back(!forecast.can_run(), total_of(footprint.gpu) + total_of(footprint.host),
                       forecast.seconds);
  }
  return points[std::ranges::max_element(needs) - needs.begin()];
}

Tree projections_tree(const Scaling& scaling, int64_t batch) {
  Tree rows = Tree::list();
  for (const Projection& one : scaling.projections) {
    rows.push(Tree::table({{"ranks", one.layout.ranks()},
                           {"nodes", one.layout.nodes},
                           {"samples_per_second", static_cast<double>(batch) / one.step},
                           {"exchange_seconds", one.exchange},
                           {"efficiency", one.efficiency}}));
  }
  return rows;
}

Tree review_tree(const std::optional<ConvReview>& review) {
  if (!review) return Tree::table();
  return review->unchecked.empty() ? to_tree(*review)
                                   : Tree::table({{"unchecked", review->unchecked}});
}

}  // namespace

PlanResult plan(const PlanOptions& options) {
  const JobSource source(options.job);
  const SweepPoint point = largest_point(source);
  JobSpec job = source.load(point);
  const bool is_new = source.recorded_job(point).empty();
  // A run that has begun no longer needs its starting weights, and they may not be trained yet.
  const bool checks_init = is_new && std::filesystem::exists(job.train.init);
  if (checks_init) choose_init_checkpoint(job, {});
  const Workload workload(std::move(job));
  if (is_new) check_targets(workload);
  if (checks_init) check_init(workload);
  check_schedule(workload, 0);

  const Graph& graph = workload.graph();
  const TrainSpec& spec = workload.job().train;
  const Target target = find_target(workload, source.find_site(workload.job()));
  PlanResult result{.point = point.name,
                    .points = std::ssize(source.points()),
                    .parameters = graph.parameter_count(),
                    .batch = spec.batch,
                    .steps = workload.steps(),
                    .staged_bytes = workload.staged_bytes(),
                    .forecast = make_forecast(workload, target, 0)};
  result.layers = layer_costs(graph, result.forecast.fit.work);
  result.scaling = project_scaling(result.forecast, target.site.value_or(Site()));
  result.measurements = measured_choices(result.forecast, spec.batch);
  result.advice = advice_for(workload, target, result);
  if (target.layout.on_gpu) {
    result.convolutions = review_convolutions_for(graph, target.gpu.architecture, spec.tf32);
  }
  if (options.graph) {
    Fitter fitter(graph, target.layout.on_gpu ? cuda_model() : cpu_model());
    result.programs = describe_programs(fitter.fit(result.forecast.fit.savings).graph);
  }
  return result;
}

Tree to_tree(const PlanResult& result) {
  const Forecast& forecast = result.forecast;
  const Footprint& footprint = forecast.fit.footprint;
  Tree tree = Tree::table({{"fits", forecast.can_run()},
                           {"parameters", result.parameters},
                           {"device_bytes", total_of(footprint.gpu)},
                           {"host_bytes", total_of(footprint.host)},
                           {"disk_bytes", forecast.disk_bytes},
                           {"staged_bytes", result.staged_bytes},
                           {"steps", result.steps},
                           {"seconds", forecast.seconds},
                           {"time_source", forecast.basis ? "measured" : "model"},
                           {"request", to_tree(forecast.request)},
                           {"jobs", forecast.jobs},
                           {"shortages", to_tree(forecast.fit.shortages)},
                           {"refusals", to_tree(forecast.refusals)},
                           {"advice", to_tree(result.advice)},
                           {"convolutions", review_tree(result.convolutions)},
                           {"device_parts", parts_tree(footprint.gpu)},
                           {"savings", to_tree(forecast.fit.steps)},
                           {"lane_bytes", footprint.activation_bytes},
                           {"lane_live_bytes", footprint.live_bytes},
                           {"host_parts", parts_tree(footprint.host)},
                           {"measurements", to_tree(result.measurements)},
                           {"layers", to_tree(result.layers)},
                           {"projections", projections_tree(result.scaling, result.batch)},
                           {"advised_ranks", result.scaling.advised_ranks}});
  if (!result.point.empty()) tree.set("point", result.point);
  if (result.programs) tree.set("programs", *result.programs);
  return tree;
}

}  // namespace convoy
