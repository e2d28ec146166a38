#include "convoy/runtime/bench.h"

#include <algorithm>

#include "commands.h"
#include "convoy/base/units.h"
#include "setup.h"

namespace convoy::cli {
namespace {

std::string pad_right(std::string text, size_t width) {
  text.resize(std::max(text.size() + 1, width), ' ');
  return text;
}

std::string pad_left(const std::string& text, size_t width) {
  return std::string(width - std::min(width, text.size()), ' ') + text;
}

std::string profile_line(const std::string& layer, const std::string& op, const std::string& time,
                         const std::string& share, const std::string& rate) {
  return cat(pad_right(layer, 24), pad_right(op, 24), pad_left(time, 10), pad_left(share, 8),
             pad_left(rate, 10), '\n');
}

std::string format_profile(const Tree& rows) {
  double total = 0;
  for (const Tree& row : rows.items()) total += row.at("seconds").real();
  std::string text =
      "\nOne micro-batch, op by op:\n" + profile_line("layer", "op", "ms", "share", "GFLOP/s");
  for (const Tree& row : rows.items()) {
    const double seconds = row.at("seconds").real();
    text +=
        profile_line(row.at("layer").text(), row.at("op").text(), format_fixed(1e3 * seconds, 3),
                     format_fixed(100 * seconds / total, 1) + '%',
                     format_fixed(row.at("flops").real() / seconds / 1e9, 1));
  }
  return text + profile_line("total", "", format_fixed(1e3 * total, 3), "", "");
}

std::string format_bench_result(const Tree& result) {
  const Tree* profile = result.find("profile");
  return cat(format_fixed(result.at("samples_per_second").real(), 1), " samples/s: the median of ",
             count_of(result.at("steps").integer(), "step"), " of ", result.at("batch").integer(),
             " samples took ", format_fixed(1e3 * result.at("step_seconds").real(), 2), " ms\n",
             "first step done ", format_fixed(result.at("first_step_seconds").real(), 2),
             " s after start; peak memory ", format_bytes(result.at("peak_rss_bytes").integer()),
             '\n', profile != nullptr ? format_profile(*profile) : "");
}

void run_bench(const Arguments& arguments, Launch& launch) {
  const BenchOptions options{.warmup_steps = arguments.integer("warmup", 0, 1'000'000, 3),
                             .steps = arguments.integer("steps", 1, 1'000'000, 20),
                             .profile = arguments.has("profile")};
  JobSpec job = load_job(arguments);
  const Tree facts = start_device(job, arguments, launch);
  const Setup setup(job, launch);
  Tree result = bench(setup.rank(), setup.data(), options);
  for (const std::string& key : facts.keys()) result.set(key, facts.at(key));
  if (setup.rank().is_first()) arguments.print(result, format_bench_result(result));
}

}  // namespace

Command bench_command() {
  Command command{.name = "bench",
                  .operand = "JOB",
                  .summary = "Time a job's steps, alone or under mpirun",
                  .example = "convoy bench jobs/bench/resnet20.toml --profile",
                  .options = job_options(),
                  .run_on_ranks = run_bench};
  command.options.insert(command.options.begin(),
                         {{"steps", "N", "steps to time (default: 20)"},
                          {"warmup", "N", "untimed steps after the first (default: 3)"},
                          {"profile", "", "also time each layer"}});
  return command;
}

}  // namespace convoy::cli
