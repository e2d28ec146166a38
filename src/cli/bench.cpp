#include "convoy/train/bench.h"

#include <unistd.h>

#include <algorithm>

#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/engine/cpu.h"
#include "convoy/fit/conv_review.h"
#include "convoy/plan/work.h"
#include "convoy/session/devices.h"
#include "convoy/session/setup.h"
#include "convoy/session/stage.h"
#include "job_flags.h"

namespace convoy::cli {
namespace {

/// `peak` is in FLOP/s, and 0 where it is not known.
std::string format_profile(const Tree& profile, double peak) {
  double total = 0;
  for (const Tree& row : profile.items()) total += row.at("seconds").real();
  std::vector<std::vector<std::string>> rows{
      {"layer", "op", "ms", "share", "GB/s", "GFLOP/s", peak > 0 ? "of peak" : ""}};
  for (const Tree& row : profile.items()) {
    const double seconds = row.at("seconds").real();
    const double rate = row.at("flops").real() / seconds;
    rows.push_back({row.at("layer").text(), row.at("op").text(), format_fixed(1e3 * seconds, 3),
                    format_fixed(100 * seconds / total, 1) + '%',
                    format_fixed(row.at("bytes").real() / seconds / 1e9, 1),
                    format_fixed(rate / 1e9, 1), peak > 0 ? format_percent(rate / peak) : ""});
  }
  rows.push_back({"total", "", format_fixed(1e3 * total, 3), "", "", "", ""});
  return fmt::format("\nOne micro-batch, op by op:\n{}{}", format_table(rows, "llrrrrr"),
                     peak > 0
                         ? fmt::format("The threads' fp32 peak is {:.0f} GFLOP/s. Winograd's "
                                       "convolutions, counted as direct ones, can exceed it.\n",
                                       peak / 1e9)
                         : "");
}

/// Empty on the CPU.
std::string format_gpu_memory(const Tree& result) {
  if (!result.has("gpu")) return "";
  const int64_t planned = result.at("planned_gpu_bytes").integer();
  const int64_t arena = result.at("arena_bytes").integer();
  return fmt::format(
      "GPU memory: all processes use {} of the card; the plan gives a rank {}, of which {} is its "
      "arena and the rest reserves\n",
      format_bytes(result.at("used_gpu_bytes").integer()), format_bytes(planned),
      format_bytes(arena));
}

std::string format_bench_result(const Tree& result) {
  const Tree* profile = result.find("profile");
  return fmt::format(
      "{:.1f} samples/s: the median of {} of {} samples took {:.2f} ms\n"
      "first step done {:.2f} s after start; peak memory {}\n"
      "{}{}",
      result.at("samples_per_second").real(), count_of(result.at("steps").integer(), "step"),
      result.at("batch").integer(), 1e3 * result.at("step_seconds").real(),
      result.at("first_step_seconds").real(), format_bytes(result.at("peak_rss_bytes").integer()),
      format_gpu_memory(result),
      profile != nullptr ? format_profile(*profile, result.real_or("peak_flops", 0)) +
                               format_review(result.get("convolutions"))
                         : "");
}

std::string format_loader_result(const Tree& result) {
  std::vector<std::string> amounts;
  for (const Tree& bytes : result.at("bytes_read").items()) {
    amounts.push_back(format_bytes(bytes.integer()));
  }
  return fmt::format(
      "{:.0f} samples/s: loading {} of {} samples took {:.3f} s\n"
      "read by each rank: {}; peak memory {}\n",
      result.at("samples_per_second").real(), count_of(result.at("steps").integer(), "step"),
      result.at("batch").integer(), result.at("seconds").real(), join(amounts),
      format_bytes(result.at("peak_rss_bytes").integer()));
}

void run_bench(const Arguments& arguments, Session& session) {
  if (arguments.has("loader") && (arguments.has("profile") || arguments.has("warmup"))) {
    throw InputError("--loader runs no layers and times every step; drop --profile and --warmup");
  }
  BenchOptions options{
      .warmup_steps = arguments.integer("warmup", 0, 1'000'000, 3),
      .steps = arguments.integer("steps", 1, 1'000'000, 20),
      .seconds = static_cast<double>(arguments.integer("seconds", 1, 1'000'000, 0)),
      .profile = arguments.has("profile")};
  const JobSource source(read_job_options(arguments));
  const JobSpec job = source.load(source.single_point());
  const std::string site = source.site_name(job);
  const DeviceFacts facts =
      start_device(job, read_job_options(arguments), arguments.has("debug-sync"), session);
  Workload workload(job);
  const Setup setup(workload, session);
  const auto staged =
      stage_data(workload, *session.ranks, fmt::format("{} {}", name_of_node(), getpid()));
  if (arguments.has("loader")) {
    if (!arguments.has("steps")) options.steps = workload.data().order.steps_per_epoch();
    Tree result = bench_loader(setup.rank(), workload.data(), options);
    result.merge(to_tree(facts));
    if (setup.rank().is_first()) arguments.print(result, format_loader_result(result));
    return;
  }
  Tree result = bench(setup.rank(), workload.data(), options);
  if (!setup.rank().is_first()) return;
  result.merge(to_tree(facts));
  result.merge(setup.facts());
  result.set("arena_bytes", setup.rank().plan.device_bytes());
  if (facts.gpu) result.set("used_gpu_bytes", used_gpu_bytes(*session.engine, facts));
  if (options.profile) {
    const Work work = work_of(setup.rank().graph);
    result.set("update_bytes", work.update_bytes + work.rounding_bytes);
  }
  if (options.profile && !session.engine->model().runs_ahead) {
    result.set("peak_flops", measure_cpu_peak_flops() * session.threads);
  }
  if (!arguments.has("debug-sync")) {
    setup.keep_timings(site, "bench", facts,
                       {.start_seconds = result.at("first_step_seconds").real(),
                        .step_seconds = result.at("mean_step_seconds").real(),
                        .steps = result.at("steps").integer()});
  }
  arguments.print(result, format_bench_result(result));
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .operand = "JOB",
          .summary = "Time a job's steps, alone or under mpirun",
          .example = "convoy bench jobs/bench/resnet20.toml --profile",
          .options =
              job_flags({{"steps", "N", "steps to time (default: 20)"},
                         {"seconds", "N", "stop timing after this long, if that is sooner"},
                         {"warmup", "N", "untimed steps after the first (default: 3)"},
                         {"profile", "", "also time each layer"},
                         {"loader", "", "time only the reading of data, by default for an epoch"},
                         debug_sync_flag()}),
          .run_on_ranks = run_bench};
}

}  // namespace convoy::cli
