#include "flags.h"

#include "convoy/base/text.h"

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
  append(own, resource_flags());
  return own;
}

Option run_dir_flag() {
  return {"run-dir", "DIR", "the run folder (default: runs/<job name> under the site's run_root)"};
}

Option debug_sync_flag() {
  return {"debug-sync", "", "wait for the GPU after each op, so that a fault names its layer"};
}

JobOptions read_job_options(const Arguments& arguments) {
  JobOptions options{.file = arguments.operand(), .run_dir = arguments.text_or("run-dir")};
  options.settings = transformed(arguments.all("set"), read_setting);
  for (const Option& flag : resource_flags()) {
    if (!arguments.has(flag.name)) continue;
    options.resources.push_back(read_resource_flag(flag, arguments.text(flag.name)));
  }
  if (arguments.has("point")) options.point = arguments.integer("point", 1, 1'000'000, 1);
  return options;
}

Option checkpoint_flag() {
  return {"checkpoint", "WHICH", "best, last or a step (default: best, if the run selects one)"};
}

std::vector<Option> model_flags(std::vector<Option> own) {
  own.push_back(checkpoint_flag());
  own.push_back({"job", "JOB", "the network's job file, for weights from another tool"});
  own.push_back({"set", "KEY=VALUE", "override a key of the job; repeatable", true});
  return own;
}

ModelOptions read_model_options(const Arguments& arguments, const Path& source) {
  return {source, arguments.text_or("checkpoint"), arguments.text_or("job"),
          transformed(arguments.all("set"), read_setting)};
}

std::vector<Option> device_flags(std::vector<Option> own) {
  own.push_back({"device", "KIND", "auto (the default), cpu or cuda"});
  own.push_back({"threads", "N", "threads on the CPU (default: this rank's share of the cores)"});
  return own;
}

DeviceOptions read_device_options(const Arguments& arguments) {
  return {lowercase(arguments.text_or("device", "auto")),
          static_cast<int>(arguments.integer("threads", 1, 1024, 0))};
}

std::string step_phrase(const UsedWeights& weights) {
  if (!weights.folds.empty()) {
    return fmt::format(" with the mean of the models of {} folds", weights.folds.size());
  }
  return weights.step > 0 ? fmt::format(" with the weights of step {}", weights.step) : "";
}

std::vector<Option> with_array_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"inputs", "PATH", "the array of images, where the file has several"},
              {"labels", "PATH", "the array of labels, where the file has several"},
              {"layout", "AXES",
               "the order of the images' axes, such as nchw, if their shape is ambiguous"},
              {"first-label", "N", "the stored label of the first class (default: 0)"}});
  return own;
}

DatasetLocation location_in(const Arguments& arguments, const Path& file,
                            const std::string& split) {
  return {.file = file,
          .split = split,
          .inputs = arguments.text_or("inputs"),
          .labels = arguments.text_or("labels"),
          .layout = lowercase(arguments.text_or("layout")),
          .first_label = arguments.integer("first-label", -1'000'000'000, 1'000'000'000, 0)};
}

}  // namespace convoy::cli
