#include "convoy/session/trained.h"

#include <algorithm>
#include <set>

#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/cluster/status.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/row_set.h"
#include "convoy/data/windows.h"
#include "convoy/graph/target_scaling.h"
#include "convoy/run_dir/folder.h"
#include "convoy/session/sources.h"
#include "convoy/weights/huggingface.h"

namespace convoy {
namespace {

JobSpec job_for(const WeightFile& weights, const ModelOptions& options,
                const std::vector<Override>& more) {
  std::vector<Override> overrides;
  // Another tool's weights were not trained in the precision of the job that describes their
  // network.
  if (weights.header().job.empty()) overrides.push_back({"train.precision", "fp32", "--job"});
  append(overrides, options.settings);
  append(overrides, more);
  const KeptModules kept = stored_modules(weights.header().modules);
  if (!options.job.empty()) return load_job(options.job, overrides, nullptr, {}, kept);
  if (!weights.header().job.empty())
    return load_job_text(weights.header().job, weights.path(), overrides, kept);
  throw InputError(
      "{} is not from a convoy run; give its network's job file with --job, such as "
      "jobs/resnet18.toml",
      weights.path());
}

Path choose_in_run(const RunFolder& folder, const std::string& wanted) {
  const std::vector<int64_t> steps = folder.checkpoint_steps();
  if (steps.empty()) {
    throw InputError("found no checkpoints in {}; give a run folder, such as runs/fashion",
                     folder.path());
  }
  const BestCheckpoint best = folder.read_summary().best.value_or(BestCheckpoint());
  const bool wants_best = wanted == "best" || (wanted.empty() && best.step > 0);
  const bool wants_last = wanted == "last" || (wanted.empty() && !wants_best);
  std::vector<std::string> choices{"last"};
  if (is_among(best.step, steps)) choices.emplace_back("best");
  for (const int64_t step : steps) {
    choices.push_back(fmt::to_string(step));
    if (wanted != fmt::to_string(step) && !(wants_best && step == best.step) &&
        !(wants_last && step == steps.back())) {
      continue;
    }
    log_info("using step {} of {}{}", step, folder.path(),
             step == best.step      ? fmt::format(", its best by {}", best.metric)
             : step == steps.back() ? ", its last"
                                    : "");
    return folder.checkpoint_path(step);
  }
  if (wants_best && best.step > 0) {
    throw InputError(
        "the best checkpoint, {}, is gone; restore it, or name the file of another, or give "
        "--checkpoint one of: {}",
        folder.checkpoint_path(best.step), join(choices));
  }
  throw InputError("{} has no checkpoint '{}'; choose one of: {}", folder.path(), wanted,
                   join(choices));
}

/// Weights predict in the units that they were trained in, whatever the job says.
void give_target_scaling(const WeightFile& weights, Graph& graph) {
  const std::vector<float>& scaling = weights.target_scaling();
  const VariableId id = graph.find_variable(target_scaling_variable);
  if (id == no_variable) {
    if (scaling.empty()) return;
    throw InputError("{} was trained on standardised targets; keep task.standardize = true",
                     weights.path());
  }
  Variable& variable = graph.variables[id];
  if (std::ssize(scaling) != element_count(variable.shape)) {
    throw InputError(
        "{} does not hold the targets' means and deviations; if it was trained without them, set "
        "task.standardize = false",
        weights.path());
  }
  variable.initialise = [scaling](std::span<float> values) {
    std::ranges::copy(scaling, values.begin());
  };
}

/// `file` takes the place of the files that the weights' job trains on, unless it is empty.
bool has_training_rows_at(const Path& file, const SourceSpec& source, const WeightFile& weights) {
  try {
    JobSpec job = job_in(weights.header(), weights.path());
    if (job.data.train.parts.empty()) return false;
    for (PartSpec& part : job.data.train.parts) {
      if (!file.empty()) part.file = file;
    }
    const RowSet trained(locations_of(job.data.train, job.task.content));
    return RowSet(locations_of(source, job.task.content)).overlap_with(trained) &&
           was_trained_on(weights.header(), *open_training_data(job));
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

JobSpec job_in(const CheckpointHeader& header, const Path& path) {
  return load_job_text(header.job, path, {}, stored_modules(header.modules));
}

Path choose_checkpoint(const Path& source, const std::string& wanted) {
  if (std::filesystem::is_regular_file(source)) {
    if (wanted.empty()) return source;
    throw InputError("--checkpoint chooses in a run folder, but {} is a file; drop it", source);
  }
  refuse_peft_adapters(source);
  // A run stays a run if someone puts a config.json into its folder.
  if (is_huggingface_folder(source) && !is_sweep_folder(source) &&
      RunFolder(source).checkpoint_steps().empty()) {
    if (wanted.empty()) return source;
    throw InputError("--checkpoint chooses in a run folder, but {} is not one; drop it", source);
  }
  return choose_in_run(RunFolder(is_sweep_folder(source) ? best_point(source) : source), wanted);
}

bool was_trained_on(const CheckpointHeader& weights, Dataset& data) {
  // A fingerprint starts with the number of rows, which spares reading most other data.
  return leading_integer(weights.data) == without_windows(data).info().rows &&
         is_same_data(weights.data, fingerprint(data));
}

bool has_training_rows(const SourceSpec& source, const WeightFile& weights) {
  if (weights.header().job.empty() || source.parts.empty()) return false;
  std::set<Path> files{Path()};
  for (const PartSpec& part : source.parts) files.insert(part.file);
  return std::ranges::any_of(
      files, [&](const Path& file) { return has_training_rows_at(file, source, weights); });
}

FeatureNetwork open_features(const FeatureSpec& spec) {
  return with_context(spec.origin, [&]() -> FeatureNetwork {
    const Path path = choose_checkpoint(spec.weights);
    const auto file = std::make_shared<const WeightFile>(path);
    if (spec.job.empty() && file->header().job.empty()) {
      throw InputError(
          "{} does not say which network it is for; also give that network's job file, such as "
          "jobs/resnet18.toml",
          path);
    }
    const KeptModules kept = stored_modules(file->header().modules);
    return {spec,
            spec.job.empty() ? read_classifier(file->header().job, path, kept)
                             : read_classifier(read_file(spec.job, input_limit::toml_file_bytes),
                                               spec.job, kept),
            file->shapes(),
            [file](const std::string& name, std::span<float> values) { file->read(name, values); },
            fmt::format("{}, {}{}{}", path, file->content_hash(),
                        spec.layer.empty() ? "" : '/' + spec.layer,
                        spec.size.empty() ? "" : '/' + format_shape(spec.size))};
  });
}

Tree with_weights(const UsedWeights& weights, const Tree& rest) {
  Tree tree = Tree::table(
      {{"model", weights.file.string()}, {"step", weights.step > 0 ? Tree(weights.step) : Tree()}});
  if (!weights.folds.empty()) {
    Tree& folds = tree.set("folds", Tree::list());
    for (const UsedWeights& fold : weights.folds) folds.push(with_weights(fold, Tree::table()));
  }
  tree.merge(rest);
  return tree;
}

TrainedModel::TrainedModel(const ModelOptions& options, const std::vector<Override>& more)
    : weights_(choose_checkpoint(options.source, options.checkpoint)),
      job_(job_for(weights_, options, more)) {
  const std::string& record = weights_.header().inputs;
  if (!record.empty()) inputs_ = ModelInputs::from_text(record, weights_.path());
}

void TrainedModel::give_weights_to(Graph& graph) const {
  require_all_weights(weights_, graph);
  // A command may build just one of several networks.
  if (weights_.header().job.empty() && job_.networks.size() == 1) {
    require_no_other_layers(weights_, graph);
  }
  give_target_scaling(weights_, graph);
  for (Variable& variable : graph.variables) {
    if (variable.name == "class_weights" &&
        std::ssize(weights_.class_weights()) == variable.shape[0]) {
      variable.initialise = [this](std::span<float> values) {
        std::ranges::copy(weights_.class_weights(), values.begin());
      };
    }
    if (!variable.is_weight() || !weights_.shapes().contains(variable.name)) continue;
    variable.initialise = [this, name = variable.name](std::span<float> values) {
      weights_.read(name, values);
    };
  }
}

}  // namespace convoy
