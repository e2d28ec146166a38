#include <algorithm>

#include "commands.h"
#include "convoy/base/plugin.h"
#include "convoy/base/units.h"
#include "convoy/engine/cuda.h"
#include "convoy/fit/conv_review.h"
#include "convoy/fit/forecast.h"
#include "convoy/fit/gpu_settings.h"
#include "convoy/fit/scaling.h"
#include "convoy/session/init_weights.h"
#include "convoy/session/job_source.h"
#include "convoy/session/resume.h"
#include "convoy/session/target.h"
#include "convoy/weights/checkpoint.h"
#include "job_flags.h"

namespace convoy::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string format_flops(double flops) {
  for (const char* unit : {"", " k", " M", " G"}) {
    if (flops < 1000) return format_fixed(flops, *unit == '\0' ? 0 : 1) + unit;
    flops /= 1000;
  }
  return format_fixed(flops, 1) + " T";
}

Tree layer_trees(const Graph& graph, const Work& work) {
  Tree layers = Tree::list();
  for (const LayerInfo& layer : graph.layers) {
    const auto flops = work.train.flops_by_layer.find(layer.name);
    layers.push(Tree::table(
        {{"name", layer.name},
         {"type", layer.type},
         {"shape", Tree::list_of(Shape(layer.output.shape.begin() + 1, layer.output.shape.end()))},
         {"parameters", layer.parameters},
         {"activation_bytes", layer.activation_bytes},
         {"flops", flops != work.train.flops_by_layer.end() ? flops->second : 0.0}}));
  }
  return layers;
}

std::string format_layers(const Tree& layers, const Graph& graph, const Work& work) {
  Rows rows{{"layer", "type", "output", "parameters", "activations", "FLOPs"}};
  for (const Tree& layer : layers.items()) {
    Shape shape;
    for (const Tree& size : layer.at("shape").items()) shape.push_back(size.integer());
    rows.push_back({layer.at("name").text(), layer.at("type").text(), format_shape(shape),
                    fmt::to_string(layer.at("parameters").integer()),
                    format_bytes(layer.at("activation_bytes").integer()),
                    format_flops(layer.at("flops").real())});
  }
  rows.push_back({"total", "", "", fmt::to_string(graph.parameter_count()), "",
                  format_flops(work.train.flops)});
  return fmt::format("For one micro-batch of {}, forward and backward:\n{}", graph.micro_batch,
                     format_table(rows, "lllrrr"));
}

std::string format_parts(const std::string& title, const MemoryParts& parts) {
  if (parts.empty()) return "";
  Rows rows{{fmt::format("{} for each rank", title), format_bytes(total_of(parts))}};
  for (const MemoryPart& part : parts) rows.push_back({"  " + part.name, format_bytes(part.bytes)});
  return '\n' + format_table(rows, "lr");
}

std::string format_steps(const Fit& fit) {
  Rows rows;
  for (const SavingStep& step : fit.steps) rows.push_back({"  " + step.text, step.effect()});
  if (rows.empty()) return "";
  return fmt::format("{}, none of which changes the result:\n{}",
                     fit.fits() ? "\nSavings" : "\nSavings that were not enough",
                     format_table(rows, "ll"));
}

Tree measurement_trees(const Forecast& forecast, int64_t batch) {
  std::vector<Measurement> sorted = forecast.measurements;
  std::ranges::sort(sorted, {},
                    [](const Measurement& known) { return known.timings.step_seconds; });
  Tree trees = Tree::list();
  for (const Measurement& known : sorted) {
    trees.push(Tree::table(
        {{"choice", known.layout().describe()},
         {"gpu", known.gpu},
         {"host", known.host},
         {"samples_per_second", static_cast<double>(batch) / known.timings.step_seconds}}));
  }
  return trees;
}

std::string format_measurements(const Tree& measurements) {
  if (measurements.items().size() < 2) return "";
  Rows rows;
  for (const Tree& known : measurements.items()) {
    rows.push_back({"  " + known.at("choice").text(), known.at("host").text(),
                    known.at("gpu").text(),
                    fmt::format("{:.0f} samples/s", known.at("samples_per_second").real()),
                    rows.empty() ? "fastest" : ""});
  }
  return fmt::format("\nMeasured choices:\n{}", format_table(rows, "lllrl"));
}

std::string verdict_of(const Fit& fit, const std::vector<std::string>& refusals) {
  if (!fit.fits()) return fmt::format("it does not fit in {}", join(fit.shortages, "; nor in "));
  return refusals.empty() ? "it fits" : "it cannot be submitted like this";
}

std::string format_verdict(const Workload& workload, const Forecast& forecast,
                           const std::vector<std::string>& refusals,
                           const std::vector<std::string>& advice) {
  const Fit& fit = forecast.fit;
  Rows rows{{"runs on", forecast.request.layout.describe()},
            {"verdict", verdict_of(fit, refusals)}};
  for (const std::string& line : refusals) rows.push_back({"refused", line});
  rows.push_back(
      {"time", fmt::format("{} for {}, {}", format_seconds(forecast.seconds),
                           count_of(workload.steps(), "step"), describe_basis(forecast))});
  rows.push_back({"disk", format_bytes(forecast.disk_bytes)});
  if (const int64_t bytes = workload.staged_bytes(); bytes > 0) {
    rows.push_back({"staged", fmt::format("{} on each node's own disk, in {}", format_bytes(bytes),
                                          format_seconds(forecast.staging_seconds))});
  }
  if (fit.fits()) {
    rows.push_back(
        {"request",
         describe_request(forecast.request) +
             (forecast.jobs > 1 ? fmt::format(", in up to {} jobs", forecast.jobs) : "")});
  }
  for (const std::string& line : advice) rows.push_back({"advice", line});
  return '\n' + format_table(rows, "ll");
}

std::vector<std::string> advice_for(const Forecast& forecast) {
  std::vector<std::string> advice = forecast.fit.advice;
  advice.insert(advice.end(), forecast.warnings.begin(), forecast.warnings.end());
  if (forecast.request.layout.on_gpu && !std::filesystem::exists(plugin_path("cuda"))) {
    advice.emplace_back("this convoy was built without CUDA, and cannot run that");
  }
  return advice;
}

/// Asks the real cuDNN for its plans for a typical card of the architecture, which is 0 if unknown.
Tree review_convolutions_for(const Graph& graph, int architecture, bool tf32) {
  if (!uses_cudnn(graph, tf32)) return review_convolutions(graph, tf32, {});
  const auto unchecked = [](const std::string& why) { return Tree::table({{"unchecked", why}}); };
  if (architecture == 0) return unchecked("the card is not known; give --gpu-type, such as a100");
  try {
    const CudaPlugin& cuda = load_cuda();
    return review_convolutions(graph, tf32, [&](const ConvCommand& command) {
      return cuda.choice_on(architecture, tf32, command);
    });
  } catch (const Error& error) {
    return unchecked(error.what());
  }
}

/// Adds the costs of the job's settings to `advice`, and returns the review of its convolutions.
Tree review_for_gpu(const Workload& workload, const GpuTarget& gpu, const Forecast& forecast,
                    std::vector<std::string>& advice) {
  const Layout& layout = forecast.request.layout;
  if (!layout.on_gpu) return Tree::table();
  if (forecast.fit.fits()) {
    std::ranges::move(costs_of_settings(workload, gpu, layout.ranks()), std::back_inserter(advice));
  }
  return review_convolutions_for(workload.graph(), gpu.architecture, workload.job().train.tf32);
}

/// Of a sweep's points, one that cannot run, or else the one that needs the most memory.
SweepPoint largest_point(const JobSource& source) {
  const std::vector<SweepPoint> points = source.points();
  if (points.size() == 1) return points[0];
  std::vector<std::tuple<bool, int64_t, double>> needs;
  for (const SweepPoint& point : points) {
    const Workload workload(source.load(point));
    const std::optional<Site> site = source.find_site(workload.job());
    const Forecast forecast = make_forecast(workload, find_target(workload, site), 0);
    const Footprint& footprint = forecast.fit.footprint;
    const bool is_refused = !forecast.refusals.empty();
    needs.emplace_back(!forecast.fit.fits() || is_refused,
                       total_of(footprint.gpu) + total_of(footprint.host), forecast.seconds);
  }
  return points[std::ranges::max_element(needs) - needs.begin()];
}

void run_plan(const Arguments& arguments) {
  const JobSource source(read_job_options(arguments));
  const SweepPoint point = largest_point(source);
  JobSpec job = source.load(point);
  // A run that has begun no longer needs its starting weights, and they may not be trained yet.
  const bool checks_init =
      source.recorded_job(point).empty() && std::filesystem::exists(job.train.init);
  if (checks_init) choose_init_checkpoint(job, {});
  const Workload workload(std::move(job));
  if (checks_init) check_init(workload);
  check_schedule(workload, 0);
  const std::optional<Site> site = source.find_site(workload.job());
  const Target target = find_target(workload, site);
  const Forecast forecast = make_forecast(workload, target, 0);
  const Footprint& footprint = forecast.fit.footprint;
  const Scaling scaling(forecast, site.value_or(Site()));
  const std::vector<std::string> refusals = forecast.refusals;
  std::vector<std::string> advice = advice_for(forecast);
  if (std::string waste = scaling.warning(); !waste.empty()) advice.push_back(std::move(waste));
  const Tree convolutions = review_for_gpu(workload, target.gpu, forecast, advice);
  Tree plan =
      Tree::table({{"fits", forecast.fit.fits() && refusals.empty()},
                   {"parameters", workload.graph().parameter_count()},
                   {"device_bytes", total_of(footprint.gpu)},
                   {"host_bytes", total_of(footprint.host)},
                   {"disk_bytes", forecast.disk_bytes},
                   {"staged_bytes", workload.staged_bytes()},
                   {"steps", workload.steps()},
                   {"seconds", forecast.seconds},
                   {"time_source", forecast.basis ? "measured" : "model"},
                   {"request", request_tree(forecast.request)},
                   {"jobs", forecast.jobs},
                   {"shortages", Tree::list_of(forecast.fit.shortages)},
                   {"refusals", Tree::list_of(refusals)},
                   {"advice", Tree::list_of(advice)},
                   {"convolutions", convolutions},
                   {"device_parts", parts_tree(footprint.gpu)},
                   {"savings", steps_tree(forecast.fit.steps)},
                   {"lane_bytes", footprint.activation_bytes},
                   {"lane_live_bytes", footprint.live_bytes},
                   {"host_parts", parts_tree(footprint.host)},
                   {"measurements", measurement_trees(forecast, workload.job().train.batch)},
                   {"layers", layer_trees(workload.graph(), forecast.fit.work)}});
  plan.merge(scaling.to_tree());
  std::string title;
  if (!point.name.empty()) {
    plan.set("point", point.name);
    title = fmt::format("The largest of {}: {}\n\n", count_of(std::ssize(source.points()), "point"),
                        point.name);
  }
  arguments.print(plan,
                  fmt::format("{}{}{}{}{}{}{}{}{}", title,
                              format_layers(plan.at("layers"), workload.graph(), forecast.fit.work),
                              format_parts("GPU memory", footprint.gpu),
                              format_parts("Host RAM", footprint.host), format_steps(forecast.fit),
                              format_review(convolutions), scaling.format(),
                              format_measurements(plan.at("measurements")),
                              format_verdict(workload, forecast, refusals, advice)));
  Fit{.shortages = forecast.fit.shortages}.require();  // The advice has been printed.
  if (!refusals.empty()) throw InputError(join(refusals, "\n  and "));
}

}  // namespace

Command plan_command() {
  return {.name = "plan",
          .operand = "JOB",
          .summary = "Say whether a job fits, how long it will take, and what to request",
          .example = "convoy plan jobs/cifar10.toml --device cuda --ranks 2 --gpu-memory 16gb",
          .options = job_flags({run_dir_flag()}),
          .run = run_plan};
}

}  // namespace convoy::cli
