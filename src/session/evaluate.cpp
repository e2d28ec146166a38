#include "convoy/session/evaluate.h"

#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/base/subprocess.h"
#include "convoy/data/relabel.h"
#include "convoy/data/windows.h"
#include "convoy/eval/evaluation.h"
#include "convoy/session/sources.h"
#include "convoy/session/trained.h"
#include "inference_rank.h"
#include "pretrained_checks.h"

namespace convoy {
namespace {

/// --data goes in as the job's `test`, which unlike `eval` no other key rules out.
std::vector<Override> data_override(const std::string& typed) {
  if (typed.empty()) return {};
  const bool is_toml = typed.starts_with('{') || typed.starts_with('[');
  return {{"data.test", is_toml ? typed : to_json(typed), fmt::format("--data {}", typed)}};
}

SourceSpec choose_eval_source(bool is_given, const JobSpec& job) {
  const DataSpec& data = job.data;
  if (!is_given && data.eval) return *data.eval;
  if (!data.test)
    throw InputError("the job has no eval or test data; give some with --data FILE:SPLIT");
  if (is_given) require_chosen_splits(*data.test, job.task.content);
  return *data.test;
}

/// A folder that was converted on its own may lack some classes, and so number them differently.
std::unique_ptr<Dataset> matched_to(const ModelInputs& inputs, const SourceSpec& source,
                                    std::unique_ptr<Dataset> data) {
  const ModelInputs found = inputs_of(source, *data);
  inputs.require_images_in(found);
  inputs.require_targets_in(found);
  const std::vector<std::string>& own = found.like.classes;
  if (data->info().has_labels && !own.empty() && !inputs.like.classes.empty() &&
      own != inputs.like.classes) {
    data = with_classes(std::move(data), inputs.like.classes);
  }
  require_alike(inputs.like, without_windows(*data).info());
  return data;
}

/// A Hugging Face folder has no record of its training data, but its tokenizer tells as much.
void require_tokens_of(const Path& model, const DatasetInfo& text) {
  if (!is_pretrained_transformer(model) || !has_other_tokenizer(model, text)) return;
  throw InputError("{} has other tokens than the model; convert the text again with {}", text.name,
                   shell_line({"--tokenizer", model}));
}

/// The classifier lies outside the model, and may be gone.
std::optional<FeatureNetwork> find_features(const JobSpec& job) {
  if (!job.task.features) return std::nullopt;
  if (std::filesystem::exists(job.task.features->weights)) return open_features(*job.task.features);
  log_warning(
      "the Frechet and kernel distances are left out, since the classifier {} is gone; give it "
      "with --set task.features=PATH",
      job.task.features->weights);
  return std::nullopt;
}

}  // namespace

EvaluateResult evaluate(Session& session, const EvaluateOptions& options) {
  TrainedModel model(options.model, data_override(options.data));
  JobSpec& job = model.job();
  start_inference_device(options.device, session, job.train);
  const SourceSpec source = choose_eval_source(!options.data.empty(), job);
  std::unique_ptr<Dataset> data = open_to_evaluate(job, source);
  warn_of_fixed_patches(job, *data);
  ModelInputs inputs = model.inputs().value_or(inputs_of(source, *data));
  if (job.task.reads_text()) {
    require_tokens_of(model.weights().path(), data->info());
    // A text may be scored in windows of any length, with or without prompts.
    inputs.like.image_shape = data->info().image_shape;
    inputs.like.extra = data->info().extra;
  }
  try {
    data = matched_to(inputs, source, std::move(data));
  } catch (const InputError& error) {
    if (!options.data.empty()) throw;
    throw InputError("{}. That is the job's own data; to score other data, give it with --data",
                     error.what());
  }

  DataShape shape = inputs.shape(job);
  Dataset& rows = without_windows(*data);
  shape.rows = rows.info().rows;
  shape.held_out_rows = {shape.rows};
  shape.count_classes = [&](int64_t classes) { return count_classes(rows, classes); };
  const std::optional<FeatureNetwork> features = find_features(job);
  Model built = build_evaluator(job, shape, features ? &*features : nullptr);
  data->limit_labels(built.classes);
  built.graph.inputs = inputs.to_text();
  model.give_weights_to(built.graph);

  const InferenceRank own(std::move(built.graph), session,
                          {.weights = &model.weights(), .on_all_ranks = true});
  Evaluator evaluator(own.rank(), data->info().rows, {.threads = session.threads});
  const Tree metrics = [&] {
    ProgressBar bar("evaluating", data->info().rows);
    return evaluator.evaluate(*data, &bar);
  }();
  if (!session.is_first()) return {};
  const bool is_training_data =
      was_trained_on(model.weights().header(), *data) || has_training_rows(source, model.weights());
  return {model.used_weights(), data->info().name, is_training_data, metrics, evaluator.details()};
}

Tree to_tree(const EvaluateResult& result) {
  Tree tree = Tree::table({{"data", result.data}, {"is_training_data", result.is_training_data}});
  tree.merge(result.metrics);
  tree.merge(result.details);
  tree.erase("points");  // They are for a report's plots, and `predict` gives them all.
  return with_weights(result.weights, tree);
}

}  // namespace convoy
