#include "convoy/session/predict.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "inference_rank.h"
#include "predict_inputs.h"
#include "predicting_models.h"

namespace convoy {
namespace {

// Unless --batch is given, the CPU keeps the activations within these bounds, for one micro-batch
// and for all that run at once, as far as a single sample allows.
constexpr int64_t lean_micro_batch_bytes = 4 << 20;
constexpr int64_t lean_activation_bytes = 16 << 20;

Graph predictor_for(JobSpec job, const ModelInputs& inputs, int64_t micro_batch, int64_t slots) {
  job.train.micro_batch = micro_batch;
  job.train.batch = micro_batch * slots;
  return build_predictor(job, inputs.shape(job));
}

/// The size depends on the model alone, since it can change the last bits of a prediction.
int64_t usual_micro_batch(const JobSpec& job, const ModelInputs& inputs,
                          const DeviceModel& device) {
  if (device.runs_ahead) return job.train.micro_batch;
  const int64_t bytes = plan_programs(predictor_for(job, inputs, 1, 1), device).activation_bytes;
  return static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(lean_micro_batch_bytes / bytes, 1, 32)));
}

void refuse_own_input(const Path& output, const PredictingModels& models, const Dataset& rows) {
  const auto is_output = [&](const Path& file) {
    std::error_code absent;
    return std::filesystem::equivalent(file, output, absent);
  };
  if (std::ranges::any_of(models.files(), is_output, &WeightFile::path) ||
      std::ranges::any_of(rows.info().files, is_output)) {
    throw InputError("{} is being read by this command; choose another name for the output",
                     output);
  }
}

void check_class_options(const PredictOptions& options, const PredictionForm& form,
                         const ModelInputs& inputs) {
  if (!form.has_classes() && (!options.classes.empty() || options.top > 0)) {
    throw InputError("{} is for models of classes; drop it",
                     options.classes.empty() ? "--top" : "--classes");
  }
  if (options.classes.empty() || inputs.like.classes.size() == form.metric_names.size()) return;
  throw InputError("{} has {}, but the model scores {} classes; give a name for each",
                   options.classes, count_of(std::ssize(inputs.like.classes), "line"),
                   form.metric_names.size());
}

/// Calls use() for every row, skipped ones too, and fills in the counts and the means.
PredictResult predict_all(const Rank& rank, const PredictInputs& inputs, const PredictionForm& form,
                          const std::function<void(const Prediction&)>& use) {
  const bool has_means = form.kind == PredictionForm::Kind::picture;
  std::vector<double> sums(has_means ? form.metric_names.size() : 0);
  PredictResult result;
  predict(rank, *inputs.rows, [&](const Prediction& prediction) {
    if (!std::ranges::all_of(prediction.values, [](float value) { return std::isfinite(value); })) {
      throw Error(
          "the prediction for {} is not finite; check the input's range, or try --set "
          "train.precision=fp32",
          inputs.names.shown(prediction.row));
    }
    use({prediction.row, prediction.values, form.metrics_of(prediction)});
    ++(prediction.values.empty() ? result.skipped : result.samples);
    for (size_t i = 0; i < prediction.metrics.size(); ++i) sums[i] += prediction.metrics[i];
  });
  if (result.samples == 0) throw InputError("none of the inputs could be used");
  if (!sums.empty()) result.means = Tree::table();
  for (size_t i = 0; i < sums.size(); ++i) {
    result.means.set(form.metric_names[i], sums[i] / static_cast<double>(result.samples));
  }
  return result;
}

}  // namespace

PredictResult predict(Session& session, const PredictOptions& options, const PredictionUse& use) {
  PredictingModels models(options.model, dataset_override(options.inputs));
  TrainedModel& model = models.first();
  const JobSpec& job = model.job();
  require_predictor(job);
  start_inference_device(options.device, session, job.train);
  if (session.ranks->size() > 1)
    log_warning("predict works on one rank, and leaves the others idle");
  if (!session.is_first()) return {};

  const PredictInputs inputs = open_predict_inputs(options, model, session.threads);
  refuse_own_input(options.output, models, *inputs.rows);
  const int64_t rows = inputs.rows->info().rows;
  const int64_t micro_batch = options.batch > 0
                                  ? options.batch
                                  : usual_micro_batch(job, inputs.model, session.engine->model());
  const int64_t slots =
      std::min<int64_t>(session.engine->stream_count(), ceil_div(rows, micro_batch));
  Graph graph = predictor_for(job, inputs.model, micro_batch, slots);
  models.give_weights_to(graph);
  const PredictionForm form(job.task.prediction, graph, inputs.model.like.classes);
  check_class_options(options, form, inputs.model);
  const WriterOptions file{options.output, options.top, models.used_weights().step, options.force};
  const auto writer =
      file.output.empty() ? nullptr : make_prediction_writer(file, form, inputs.names);

  const InferenceRank own(std::move(graph), session,
                          {.weights = &model.weights(),
                           .members = models.files(),
                           .activation_bytes = options.batch > 0 ? 0 : lean_activation_bytes});
  ProgressBar bar("predicting", rows);
  PredictResult result = predict_all(own.rank(), inputs, form, [&](const Prediction& prediction) {
    if (writer) writer->add(prediction);
    if (use && !prediction.values.empty())
      use(inputs.names.shown(prediction.row), form, prediction);
    if (options.shows_progress) bar.update(prediction.row + 1);
  });
  if (writer) writer->finish();
  result.weights = models.used_weights();
  result.scored_part = job.task.scored_part;
  result.output = options.output;
  return result;
}

Tree to_tree(const PredictResult& result) {
  Tree tree = Tree::table({{"samples", result.samples}, {"skipped", result.skipped}});
  if (!result.means.is(Tree::Kind::null)) tree.set("means", result.means);
  if (!result.output.empty()) tree.set("output", result.output.string());
  return with_weights(result.weights, tree);
}

}  // namespace convoy
