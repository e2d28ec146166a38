#include "job_flags.h"

namespace convoy::cli {
namespace {

std::vector<Option> resource_flags() {
  return {{"device", "NAME", "auto, cpu or cuda"},
          {"transport", "NAME", "how GPUs exchange gradients: nccl (default), or mpi through RAM"},
          {"nodes", "N", "nodes to spread the ranks over"},
          {"ranks", "N", "ranks (MPI processes) on all nodes together"},
          {"threads", "N", "threads per rank (default: its share of the cores)"},
          {"memory", "SIZE", "RAM on each node"},
          {"gpu-memory", "SIZE", "memory of each GPU"},
          {"gpu-type", "NAME", "the kind of GPU to ask for, such as a100"},
          {"data-memory", "SIZE", "the most RAM that each rank may use for data"},
          {"walltime", "TIME", "length of a job; training pauses with a checkpoint before its end"},
          {"site", "SITE", "the cluster's profile: a file, or slurm, pbspro or torque"}};
}

Override read_resource_flag(const Option& option, const std::string& value) {
  // As a JSON string a name stays text, even one like 2080.
  const bool is_text = option.value == "NAME" || option.value == "SITE";
  return {"resources." + replace_all(option.name, "-", "_"), is_text ? to_json(value) : value,
          fmt::format("--{} {}", option.name, value)};
}

}  // namespace

std::vector<Option> job_flags(std::vector<Option> own) {
  own.push_back({"set", "KEY=VALUE",
                 "override a key, as in train.epochs=5 or site.queue=short; repeatable", true});
  own.push_back({"point", "N", "take only the Nth combination of values in the job's [sweep]"});
  for (const Option& option : resource_flags()) own.push_back(option);
  return own;
}

Option run_dir_flag() {
  return {"run-dir", "DIR", "the run folder (default: runs/<job name> under the site's run_root)"};
}

Option debug_sync_flag() {
  return {"debug-sync", "", "wait for the GPU after each op, so that a fault names its layer"};
}

JobOptions read_job_options(const Arguments& arguments) {
  JobOptions options{.file = arguments.operand(), .run_dir = arguments.text_or("run-dir", "")};
  for (const std::string& setting : arguments.all("set")) {
    options.settings.push_back(read_setting(setting));
  }
  for (const Option& flag : resource_flags()) {
    if (!arguments.has(flag.name)) continue;
    options.resources.push_back(read_resource_flag(flag, arguments.text(flag.name)));
  }
  if (arguments.has("point")) options.point = arguments.integer("point", 1, 1'000'000, 1);
  return options;
}

}  // namespace convoy::cli
