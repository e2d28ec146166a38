// Reading a job file: the job module's tables, and those that need the tasks, layers and
// optimizers.
#include "convoy/job/tables.h"
#include "import/module_network.h"
#include "layers/layer.h"
#include "layers/lora.h"
#include "optimizer.h"
#include "tasks/common/task.h"

namespace convoy {
namespace {

Section top_level(Tree& file) {
  static const KeysByChoice tables = [] {
    KeysByChoice all = keys_by_table();
    all["optimizer"] = keys_of_optimizer_table();
    return all;
  }();
  return {file, "top level", &tables};
}

std::vector<NetworkSpec> read_networks(Section& root, const TaskSpec& task,
                                       const std::vector<Override>& overrides, const Path& folder,
                                       const Tree& recorded, const KeptModules& kept) {
  std::vector<NetworkSpec> networks = take_networks(root, task, overrides, own_key);
  for (NetworkSpec& network : networks) {
    if (network.module) {
      open_module(network, folder, recorded.get("networks").get(network.name), kept);
    }
    hand_down_lora(network);
    for (LayerSpec& layer : network.layers) {
      Section keys(layer.table, fmt::format("layer '{}'", layer.name));
      adopt_pytorch_arguments(keys, layer.type);
      const bool is_frozen = keys.has("frozen", Tree::Kind::boolean) && keys.flag("frozen", false);
      if (layer.type == "batch_norm" && !is_frozen) network.trains_batch_norm = true;
    }
  }
  return networks;
}

JobSpec resolve_job(Tree written, const Path& file, std::vector<Override> overrides,
                    const SweepPoint* point, const Tree& recorded, const KeptModules& kept) {
  JobSpec job{.resolved = std::move(written)};
  if (point != nullptr) append(overrides, overrides_of(*point));
  const std::vector<Override> in_blocks = apply_overrides(job.resolved, overrides, own_key);
  if (point == nullptr && job.resolved.has("sweep")) {
    throw JobError(
        "{}: a [sweep] is many jobs; choose one, as in --point 1, or run all with convoy train or "
        "submit",
        job.resolved.at("sweep").origin);
  }
  job.resolved.erase("sweep");
  take_recorded_defaults(job.resolved, recorded);
  const Path folder = file.parent_path();

  Section root = top_level(job.resolved);
  job.name = read_header(root, file);
  const std::vector<std::string> networks = job.resolved.get("networks").keys();
  job.task = read_task({root.section("task"), networks}, folder);
  // What a module's forward() takes decides which keys suit its data.
  const auto bind = task_types().at(job.task.type).bind;
  if (bind == nullptr) job.data = read_data(root.section("data"), job.task, folder);
  job.networks = read_networks(root, job.task, in_blocks, folder, recorded, kept);
  if (bind != nullptr) {
    bind(job);
    job.data = read_data(root.section("data"), job.task, folder);
  }
  read_optimizers(root.section("optimizer"), job.task, job.networks);
  job.train = read_train(root.section("train"), job, folder);
  job.resources = read_resources(root.section("resources"), folder);
  return job;
}

}  // namespace

JobSpec load_job(const Path& file, const std::vector<Override>& overrides, const SweepPoint* point,
                 const Tree& recorded, const KeptModules& kept) {
  return resolve_job(read_job_file(file), file, overrides, point, recorded, kept);
}

JobSpec load_job_text(std::string_view text, const Path& source,
                      const std::vector<Override>& overrides, const KeptModules& kept) {
  return resolve_job(parse_toml(text, source), source, overrides, nullptr, {}, kept);
}

JobSpec load_name_and_resources(const Path& file, const std::vector<Override>& overrides) {
  JobSpec job{.resolved = read_job_file(file)};
  apply_overrides(job.resolved, overrides);
  Section root = top_level(job.resolved);
  job.name = read_header(root, file);
  job.resources = read_resources(root.section("resources"), file.parent_path());
  return job;
}

Classifier read_classifier(std::string_view text, const std::string& source,
                           const KeptModules& kept) {
  Tree file = parse_toml(text, source);
  Section root = top_level(file);
  Section task = root.section("task");
  if (const std::string type = lowercase(task.text("type", default_task)); type != "classify") {
    task.fail_at("type", "features come from a classifier, but this job's task is \"{}\"", type);
  }
  Classifier classifier{
      read_networks(root, {.type = "classify"}, {}, Path(source).parent_path(), {}, kept).at(0)};
  Section data = root.section("data");
  read_normalising(data, classifier.mean, classifier.std);
  return classifier;
}

}  // namespace convoy
