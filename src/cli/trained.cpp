#include "trained.h"

#include "convoy/plan/rewrites.h"
#include "convoy/run/folder.h"
#include "convoy/runtime/savings.h"
#include "convoy/runtime/variables.h"
#include "convoy/runtime/weight_file.h"
#include "devices.h"

namespace convoy::cli {
namespace {

Graph fitted_to_device(const Graph& graph, const Launch& launch) {
  const DeviceModel& device = launch.engine->model();
  const int64_t movable = device.runs_ahead ? std::ssize(find_movable(graph)) : 0;
  const int64_t room = launch.gpu_free_bytes - gpu_library_reserve_bytes;
  for (int64_t count = 0;; count = 2 * count + 1) {
    Graph fitted = Fitter(graph, device).fit({.host_variables = count}).graph;
    if (count >= movable || make_plan(fitted, device, {}).device_bytes() <= room) return fitted;
  }
}

}  // namespace

Option checkpoint_option() {
  return {"checkpoint", "WHICH", "last (the default), best, or a step"};
}

Path choose_checkpoint(const Path& source, const std::string& wanted) {
  if (std::filesystem::is_regular_file(source) && wanted.empty()) return source;
  const RunFolder folder(source);
  const std::vector<int64_t> steps = folder.checkpoint_steps();
  if (steps.empty()) {
    throw InputError(
        cat("found no checkpoints in ", source, "; give a run folder, such as runs/fashion"));
  }
  if (wanted.empty() || wanted == "last") return folder.checkpoint_path(steps.back());
  std::vector<std::string> choices{"last"};
  const int64_t best = folder.read_summary().get("best").integer_or("step", 0);
  if (best > 0) choices.emplace_back("best");
  for (const int64_t step : steps) {
    if (wanted == cat(step) || (wanted == "best" && step == best))
      return folder.checkpoint_path(step);
    choices.push_back(cat(step));
  }
  throw InputError(
      cat(source, " has no checkpoint '", wanted, "'; choose one of: ", join(choices)));
}

FeatureNetwork open_features(const FeatureSpec& spec) {
  try {
    const Path path = choose_checkpoint(spec.weights);
    const auto file = std::make_shared<const WeightFile>(path);
    if (spec.job.empty() && file->job().empty()) {
      throw InputError(cat(path,
                           " does not say which network it is for; also give that network's job",
                           " file, such as jobs/resnet18.toml"));
    }
    return {spec,
            spec.job.empty() ? read_classifier(file->job(), path)
                             : read_classifier(read_file(spec.job), spec.job),
            file->shapes(),
            [file](const std::string& name, std::span<float> values) { file->read(name, values); },
            cat(path, ", ", file->hash(), spec.layer.empty() ? "" : '/' + spec.layer,
                spec.size.empty() ? "" : '/' + format_shape(spec.size))};
  } catch (const InputError& error) {
    throw InputError(cat(spec.origin, ": ", error.what()));
  }
}

std::vector<Option> with_device_options(std::vector<Option> own) {
  own.push_back({"device", "KIND", "auto (the default), cpu or cuda"});
  own.push_back({"threads", "N", "threads on the CPU (default: all cores)"});
  return own;
}

void InferenceRank::start_device(const Arguments& arguments, Launch& launch) {
  const ResourceSpec resources{
      .device = lowercase(arguments.text_or("device", "auto")),
      .transport = "auto",
      .threads = static_cast<int>(arguments.integer("threads", 1, 1024, 0))};
  if (resources.device != "auto" && resources.device != "cpu" && resources.device != "cuda") {
    throw InputError(cat("--device must be auto, cpu or cuda, found '", resources.device, '\''));
  }
  cli::start_device({resources}, launch);
}

InferenceRank::InferenceRank(const Graph& graph, Launch& launch)
    : graph_(fitted_to_device(graph, launch)),
      plan_(make_plan(graph_, launch.engine->model(), {})),
      rank_(graph_, plan_, *launch.engine, *launch.ranks, *launch.transport,
            start_host_engine(plan_, launch)) {
  VariableStore(rank_).initialise();
}

}  // namespace convoy::cli
