#include "convoy/session/plan.h"

#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/graph/print.h"
#include "flags.h"

namespace convoy::cli {
namespace {

std::string format_flops(double flops) {
  for (const char* unit : {"", " k", " M", " G"}) {
    if (flops < 1000) return fmt::format("{:.{}f}{}", flops, *unit == '\0' ? 0 : 1, unit);
    flops /= 1000;
  }
  return fmt::format("{:.1f} T", flops);
}

std::string format_layers(const PlanResult& result) {
  const Work& work = result.forecast.fit.work;
  Rows rows{{"layer", "type", "output", "parameters", "activations", "FLOPs"}};
  for (const LayerCost& layer : fold_repeats(result.layers)) {
    rows.push_back({layer.name, layer.type, format_shape(layer.shape),
                    fmt::to_string(layer.parameters), format_bytes(layer.activation_bytes),
                    format_flops(layer.flops)});
  }
  rows.push_back(
      {"total", "", "", fmt::to_string(result.parameters), "", format_flops(work.train.flops)});
  return fmt::format("For one micro-batch of {}, forward and backward:\n{}", work.micro_batch,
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

std::string format_scaling(const Scaling& scaling, int64_t batch) {
  if (scaling.projections.size() < 2) return "";
  Rows rows{{"  ranks", "nodes", "samples/s", "exchanging", "efficiency", ""}};
  for (const Projection& one : scaling.projections) {
    const double speed = static_cast<double>(batch) / one.step;
    rows.push_back({fmt::to_string(one.layout.ranks()), fmt::to_string(one.layout.nodes),
                    fmt::format("{:.{}f}", speed, speed < 10 ? 2 : 0),
                    format_percent(one.exchange / one.step), format_percent(one.efficiency),
                    one.layout.ranks() == scaling.advised_ranks ? "advised" : ""});
  }
  return fmt::format(
      "\nProjected, not measured. More ranks are advised while each keeps {} of a single rank's "
      "speed:\n{}",
      format_percent(least_efficiency), format_table(rows, "rrrrrl"));
}

std::string format_measurements(const std::vector<MeasuredChoice>& measurements) {
  if (measurements.size() < 2) return "";
  Rows rows;
  for (const MeasuredChoice& known : measurements) {
    rows.push_back({"  " + known.choice, known.host, known.gpu,
                    fmt::format("{:.0f} samples/s", known.samples_per_second),
                    rows.empty() ? "fastest" : ""});
  }
  return fmt::format("\nMeasured choices:\n{}", format_table(rows, "lllrl"));
}

std::string verdict_of(const Fit& fit, const std::vector<std::string>& refusals) {
  if (!fit.fits()) return fmt::format("it does not fit in {}", join(fit.shortages, "; nor in "));
  return refusals.empty() ? "it fits" : "it cannot be submitted like this";
}

std::string format_verdict(const PlanResult& result) {
  const Forecast& forecast = result.forecast;
  const Fit& fit = forecast.fit;
  Rows rows{{"runs on", forecast.request.layout.describe()},
            {"verdict", verdict_of(fit, forecast.refusals)}};
  for (const std::string& line : forecast.refusals) rows.push_back({"refused", line});
  rows.push_back({"time", fmt::format("{} for {}, {}", format_seconds(forecast.seconds),
                                      count_of(result.steps, "step"), describe_basis(forecast))});
  rows.push_back({"disk", format_bytes(forecast.disk_bytes)});
  if (const int64_t bytes = result.staged_bytes; bytes > 0) {
    rows.push_back({"staged", fmt::format("{} on each node's own disk, in {}", format_bytes(bytes),
                                          format_seconds(forecast.staging_seconds))});
  }
  if (fit.fits()) {
    rows.push_back(
        {"request",
         describe_request(forecast.request) +
             (forecast.jobs > 1 ? fmt::format(", in up to {} jobs", forecast.jobs) : "")});
  }
  for (const std::string& line : result.advice) rows.push_back({"advice", line});
  return '\n' + format_table(rows, "ll");
}

std::string format_programs(const Tree& programs) {
  std::string text =
      "Each program computes one micro-batch. %name is a feed from the data, and %1, %2, ... are\n"
      "results of ops. A step sums the contributions over its micro-batches, and then updates "
      "each\nvariable with its sum.\n\n";
  for (const Tree& program : programs.items()) {
    text += fmt::format("Program '{}'\n{}\n", program.at("name").text(), format_program(program));
  }
  return text;
}

void run_plan(const Arguments& arguments) {
  const PlanResult result =
      plan({.job = read_job_options(arguments), .graph = arguments.has("graph")});
  const Fit& fit = result.forecast.fit;
  const std::vector<std::string> sections{
      result.point.empty() ? ""
                           : fmt::format("The largest of {}: {}\n\n",
                                         count_of(result.points, "point"), result.point),
      result.programs ? format_programs(*result.programs) : "",
      format_layers(result),
      format_parts("GPU memory", fit.footprint.gpu),
      format_parts("Host RAM", fit.footprint.host),
      format_steps(fit),
      result.convolutions ? result.convolutions->describe() : "",
      format_scaling(result.scaling, result.batch),
      format_measurements(result.measurements),
      format_verdict(result)};
  arguments.print(to_tree(result), join(sections, ""));
  Fit{.shortages = fit.shortages}.require();  // The advice has been printed.
  result.forecast.require_no_refusal();
}

}  // namespace

Command plan_command() {
  return {.name = "plan",
          .operand = "JOB",
          .summary = "Say whether a job fits, how long it will take, and what to request",
          .example = "convoy plan jobs/cifar10.toml --device cuda --ranks 2 --gpu-memory 16gb",
          .options = job_flags(
              {run_dir_flag(),
               {"graph", "", "also print each program as it would run, one op on a line"}}),
          .run = run_plan};
}

}  // namespace convoy::cli
