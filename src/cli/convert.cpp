#include <algorithm>
#include <cmath>

#include "commands.h"
#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/cluster/scheduler.h"
#include "convoy/data/describe.h"
#include "convoy/os/cores.h"
#include "convoy/session/convert_options.h"
#include "convoy/session/submit_plan.h"

namespace convoy::cli {
namespace {

// What a conversion takes shows only on reading the sources, which the login node is to be spared.
constexpr int queued_threads = 8;
constexpr int64_t queued_bytes = int64_t{1} << 30;
constexpr int64_t queued_bytes_per_thread = 256 << 20;
constexpr double queued_seconds = 4 * 3600;

Request conversion_request(const Arguments& arguments, const Site& site) {
  const int usual =
      site.node_cores > 0 ? std::min(site.node_cores, queued_threads) : queued_threads;
  const int threads = static_cast<int>(arguments.integer("threads", 1, 1024, usual));
  int64_t memory = queued_bytes + threads * queued_bytes_per_thread;
  if (site.node_memory > 0) memory = std::min(memory, site.node_memory >> 20 << 20);
  if (arguments.has("memory")) memory = round_up(parse_bytes(arguments.text("memory")), 1 << 20);
  double seconds =
      site.max_walltime > 0 ? std::min(site.max_walltime, queued_seconds) : queued_seconds;
  if (arguments.has("walltime")) seconds = parse_seconds(arguments.text("walltime"));
  if (memory == 0 || seconds < 1) throw InputError("--memory and --walltime must be above 0");
  Request request{
      .layout = {.threads = threads}, .node_memory = memory, .walltime = std::llround(seconds)};
  require_grantable(request, site);
  return request;
}

/// The same conversion, without the flags for the scheduler.
std::vector<std::string> conversion_command(const Arguments& arguments,
                                            const ConvertOptions& options, int threads) {
  std::vector<std::string> words{"convert", fmt::format("--threads={}", threads)};
  for (const Option& option : conversion_flags()) {
    const std::string flag = split(option.name, ',')[0];
    if (option.value.empty() && arguments.has(flag)) words.push_back("--" + flag);
    for (const std::string& value : arguments.all(flag))
      words.push_back(fmt::format("--{}={}", flag, value));
  }
  if (!options.source.empty()) words.insert(words.end(), {"--", options.source});
  return words;
}

void queue_conversion(const Arguments& arguments, const ConvertOptions& options) {
  check_conversion(options);
  Site site = load_site(arguments.text("site"));
  if (site.max_walltime == 0) site.max_walltime = ask_max_walltime(site.scheduler, site.queue);
  const Request request = conversion_request(arguments, site);
  const ScriptSpec spec{.kind = ScriptSpec::Kind::command,
                        .name = "convert-" + options.output.stem().string(),
                        .request = request,
                        .program = std::filesystem::read_symlink("/proc/self/exe"),
                        .pbs_folder = folder_of_program("qstat"),
                        .root = std::filesystem::absolute(options.output).concat(".job"),
                        .command = conversion_command(arguments, options, request.layout.threads),
                        .working_folder = std::filesystem::current_path()};
  const std::string script = make_script(spec, site);
  Tree result = Tree::table({{"request", request_tree(request)}, {"script", script}});
  if (arguments.has("dry-run")) return arguments.print(result, script);
  require_matching_scheduler(site);
  make_folder(log_folder(spec.root));
  write_file(spec.root / "job.sh", script);
  std::vector<std::string> command = site.submit_command;
  command.push_back(spec.root / "job.sh");
  const std::string id = job_number(submit_job(command));
  result.set("jobs", Tree::list_of(std::vector<std::string>{id}));
  arguments.print(result,
                  fmt::format("queued the conversion as job {}: {}\nIts log will be {}\n", id,
                              describe_request(request), log_folder(spec.root) / (id + ".log")));
}

void run_convert(const Arguments& arguments) {
  ConvertOptions options = conversion_in(arguments);
  if (arguments.has("site")) return queue_conversion(arguments, options);
  for (const char* flag : {"memory", "walltime", "dry-run"}) {
    if (arguments.has(flag)) throw InputError("--{} is for a batch job; give --site too", flag);
  }
  const int cores = std::min(default_threads({find_own_cores()}, 0), 1024);
  options.threads = static_cast<int>(arguments.integer("threads", 1, 1024, cores));
  const ConvertResult converted = convert(options);
  for (const std::string& skipped : converted.skipped) log_warning("skipped {}", skipped);
  Tree result = describe_dataset({.file = options.output});
  const std::string text = format_description(result);
  result.set("skipped", Tree::list_of(converted.skipped));
  arguments.print(result, text);
}

}  // namespace

Command convert_command() {
  std::vector<Option> options = conversion_flags();
  options.insert(options.end(),
                 {{"threads", "N", "decoding threads (default: all usable cores; 8 with --site)"},
                  {"site", "SITE", "queue it as a batch job there"},
                  {"memory", "SIZE", "that job's RAM (default: 1 GiB, and 256 MiB a thread)"},
                  {"walltime", "TIME", "that job's length (default: 4 hours)"},
                  {"dry-run", "", "show that job's script, and do nothing"}});
  return {.name = "convert",
          .operand = "SOURCE",
          .summary = "Turn images, volumes or text in a folder, archive or array file into HDF5",
          .example = "convoy convert photos.zip -o photos.h5 --size 64 --val-fraction 0.1",
          .options = options,
          .run = run_convert};
}

}  // namespace convoy::cli
