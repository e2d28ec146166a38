#include <cmath>

#include "commands.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/base/subprocess.h"
#include "convoy/data/relabel.h"
#include "convoy/eval/evaluation.h"
#include "convoy/exec/metrics.h"
#include "convoy/session/inference_rank.h"
#include "convoy/session/sources.h"
#include "convoy/session/trained.h"

namespace convoy::cli {
namespace {

/// --data goes in as the job's `test`, which unlike `eval` no other key rules out.
std::vector<Override> data_override(const Arguments& arguments) {
  if (!arguments.has("data")) return {};
  const std::string& typed = arguments.text("data");
  const bool is_toml = typed.starts_with('{') || typed.starts_with('[');
  return {{"data.test", is_toml ? typed : to_json(typed), fmt::format("--data {}", typed)}};
}

SourceSpec choose_eval_source(const Arguments& arguments, const DataSpec& data) {
  if (!arguments.has("data") && data.eval) return *data.eval;
  if (!data.test)
    throw InputError("the job has no eval or test data; give some with --data FILE:SPLIT");
  if (arguments.has("data")) require_chosen_splits(*data.test);
  return *data.test;
}

/// A folder that was converted on its own may lack some classes, and so number them differently.
std::unique_ptr<Dataset> matched_to(const ModelInputs& inputs, const SourceSpec& source,
                                    std::unique_ptr<Dataset> data) {
  const ModelInputs found = inputs_of(source, *data);
  inputs.require_images_in(found);
  inputs.require_answers_in(found);
  const std::vector<std::string>& own = found.like.classes;
  if (data->info().has_labels && !own.empty() && !inputs.like.classes.empty() &&
      own != inputs.like.classes) {
    data = with_classes(std::move(data), inputs.like.classes);
  }
  require_alike(inputs.like, data->info());
  return data;
}

/// The classifier lies outside the model, and may be gone.
std::optional<FeatureNetwork> find_features(const JobSpec& job) {
  if (!job.task.features) return std::nullopt;
  if (std::filesystem::exists(job.task.features->weights)) return open_features(*job.task.features);
  log_warning(
      "there are no distances, since the classifier {} is gone; give it with --set "
      "task.features=PATH",
      job.task.features->weights);
  return std::nullopt;
}

std::string format_class_figures(const Tree& classes) {
  const std::vector<std::string>& keys = classes.items().at(0).keys();
  std::vector<std::vector<std::string>> rows{keys};
  rows[0][0] = "class";
  for (const Tree& figures : classes.items()) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const Tree& value : figures.items()) {
      if (value.is(Tree::Kind::real)) {
        row.push_back(std::isnan(value.real()) ? "-" : format_fixed(value.real(), 4));
      } else {
        row.push_back(value.is(Tree::Kind::text) ? printable(value.text())
                                                 : fmt::to_string(value.integer()));
      }
    }
  }
  return '\n' + format_table(rows, 'l' + std::string(keys.size() - 1, 'r'));
}

void print_evaluation(const Arguments& arguments, const TrainedModel& model, Dataset& data,
                      const Tree& metrics, const Tree& details) {
  const bool is_seen = was_trained_on(model.weights().header(), data);
  Tree result = model.describe();
  result.merge(Tree::table({{"data", data.info().name}, {"is_training_data", is_seen}}));
  result.merge(metrics);
  result.merge(details);
  arguments.print(
      result,
      fmt::format("{}{}, on {} of {}{}\n{}\n{}", model.weights().path(), model.step_phrase(),
                  count_of(metrics.at("samples").integer(), "sample"), data.info().name,
                  is_seen ? ", which it was trained on" : "", format_metrics(metrics),
                  details.has("classes") ? format_class_figures(details.at("classes")) : ""));
}

void run_eval(const Arguments& arguments, Session& session) {
  TrainedModel model(arguments.operand(), arguments, data_override(arguments));
  JobSpec& job = model.job();
  start_inference_device(arguments, session, job.train);
  const SourceSpec source = choose_eval_source(arguments, job.data);
  std::unique_ptr<Dataset> data = open_to_evaluate(job, source);
  const ModelInputs inputs = model.inputs().value_or(inputs_of(source, *data));
  try {
    data = matched_to(inputs, source, std::move(data));
  } catch (const InputError& error) {
    if (arguments.has("data")) throw;
    throw InputError("{}. That is the job's own data; --data scores other data", error.what());
  }

  DataShape shape = inputs.shape(job);
  shape.rows = data->info().rows;
  shape.count_classes = [&](int64_t classes) { return count_classes(*data, classes); };
  const std::optional<FeatureNetwork> features = find_features(job);
  Model built = build_evaluator(job, shape, features ? &*features : nullptr);
  data->limit_labels(built.classes);
  built.graph.inputs = inputs.to_text();
  model.give_weights_to(built.graph);

  const InferenceRank own(std::move(built.graph), session,
                          {.weights = &model.weights(), .on_all_ranks = true});
  Evaluator evaluator(own.rank(), data->info().rows, data->info().row_bytes());
  const Tree metrics = [&] {
    ProgressBar bar("evaluating", data->info().rows);
    return evaluator.evaluate(*data, &bar);
  }();
  if (own.rank().is_first())
    print_evaluation(arguments, model, *data, metrics, evaluator.details());
}

}  // namespace

Command eval_command() {
  return {
      .name = "eval",
      .operand = "MODEL",
      .summary = "Score a run, a sweep, a checkpoint or an export on a dataset, also under mpirun",
      .example = "convoy eval runs/fashion --data datasets/fashion.h5:test",
      .options = with_device_options(
          model_options({{"data", "FILE:SPLIT",
                          "what to score (default: the job's eval data, else its test data)"}})),
      .run_on_ranks = run_eval};
}

}  // namespace convoy::cli
