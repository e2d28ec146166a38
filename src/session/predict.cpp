#include "convoy/session/predict.h"

#include <algorithm>
#include <bit>

#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/data/windows.h"
#include "convoy/io/output_names.h"
#include "convoy/session/session.h"
#include "inference_rank.h"
#include "mask_writer.h"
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

/// The size depends on the model alone, since it can change the last bits of a prediction. Windows
/// go in the job's micro-batches, so that their answers are the ones that an evaluation scores.
int64_t usual_micro_batch(const JobSpec& job, const PredictInputs& inputs,
                          const DeviceModel& device) {
  if (device.runs_ahead || inputs.rows->windows() != nullptr) return job.train.micro_batch;
  const int64_t bytes =
      plan_programs(predictor_for(job, inputs.model, 1, 1), device).activation_bytes;
  const auto lean = static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(lean_micro_batch_bytes / bytes, 1, 32)));
  // A module pads a micro-batch that is smaller than its export allows.
  const Range allowed = job.micro_batches();
  return std::clamp(lean, allowed.begin, allowed.end - 1);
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

/// The graph with its weights, for so many `ranks` to share its micro-batches.
Graph trained_predictor(PredictingModels& models, const PredictInputs& inputs,
                        const PredictOptions& options, const Engine& engine, int ranks) {
  const JobSpec& job = models.first().job();
  const int64_t micro_batch =
      options.batch > 0 ? options.batch : usual_micro_batch(job, inputs, engine.model());
  const int64_t lanes = std::min<int64_t>(engine.stream_count(),
                                          ceil_div(inputs.rows->info().rows, micro_batch * ranks));
  Graph graph = predictor_for(job, inputs.model, micro_batch, lanes * ranks);
  models.give_weights_to(graph);
  return graph;
}

/// A dataset's rows get their entries in `inputs.case_files` here.
std::unique_ptr<PredictionWriter> open_writer(const WriterOptions& options,
                                              const PredictionForm& form, PredictInputs& inputs) {
  if (form.kind != PredictionKind::mask || !names_folder(options.output)) {
    return make_prediction_writer(options, form, inputs.names);
  }
  if (inputs.case_files.empty()) {
    if (form.shape.size() > 3) {
      throw InputError(
          "-o {} asks for a folder of masks, but a dataset does not keep the scans' headers that "
          "masks of volumes need; give the scans' own files, or end -o in .h5",
          options.output);
    }
    inputs.case_files = png_masks_for_rows(inputs.rows->info().files.at(0), inputs.names);
  }
  return make_mask_writer(options.output, inputs.case_files, inputs.model.preprocessing);
}

using PredictionSink = std::function<void(const Prediction&)>;

/// Calls use() for every row, skipped ones too, and fills in the counts and the means.
PredictResult predict_rows(const Rank& rank, const PredictInputs& inputs,
                           const PredictionForm& form, ProgressBar* progress,
                           const PredictionSink& use) {
  const bool has_means = form.kind == PredictionForm::Kind::picture;
  std::vector<double> sums(has_means ? form.metric_names.size() : 0);
  PredictResult result;
  predict(rank, *inputs.rows, [&](const Prediction& prediction) {
    use(prediction);
    ++(prediction.is_skipped() ? result.skipped : result.samples);
    for (size_t i = 0; i < prediction.metrics.size(); ++i) sums[i] += prediction.metrics[i];
    if (progress != nullptr) progress->update(prediction.row + 1);
  });
  if (result.samples == 0) throw InputError("none of the inputs could be used");
  if (!sums.empty()) result.means = Tree::table();
  for (size_t i = 0; i < sums.size(); ++i) {
    result.means.set(form.metric_names[i], sums[i] / static_cast<double>(result.samples));
  }
  return result;
}

/// Calls use() for every input in order. One that another rank answers comes as a skipped one.
PredictResult predict_inputs_by_windows(const Rank& rank, const PredictInputs& inputs,
                                        const PredictionForm& form, const WindowOptions& options,
                                        const PredictionSink& use) {
  int64_t next = 0;
  const auto skip_to = [&](int64_t end) {
    while (next < end) use({.row = next++});
  };
  predict_cases(rank, *inputs.rows, form, options, [&](Prediction prediction) {
    if (!inputs.case_inputs.empty()) prediction.row = inputs.case_inputs[prediction.row];
    skip_to(prediction.row);
    use(prediction);
    ++next;
  });
  skip_to(inputs.names.count);
  const int64_t cases = inputs.rows->windows()->cases().count();
  return {.samples = cases, .skipped = inputs.names.count - cases};
}

void require_finite(const Prediction& prediction, const InputNames& names) {
  if (prediction.is_finite) return;
  throw Error(
      "the prediction for {} is not finite; check the input's range, or try --set "
      "train.precision=fp32",
      names.shown(prediction.row));
}

}  // namespace

PredictResult predict(Session& session, const PredictOptions& options, const PredictionUse& use) {
  PredictingModels models(options.model, dataset_override(options.inputs));
  TrainedModel& model = models.first();
  const JobSpec& job = model.job();
  require_predictor(job);
  start_inference_device(options.device, session, job.train);
  const bool writes_folder = !options.output.empty() && names_folder(options.output);
  // Opening the inputs of a segmentation reads them all, which a mistake here should not wait for.
  if (writes_folder) require_empty_folder(options.output, ".csv or .h5");
  PredictInputs inputs = open_predict_inputs(options, model, session);
  const WindowLayout* windows = inputs.rows->windows();
  const int ranks = windows != nullptr ? session.ranks->size() : 1;
  if (ranks < session.ranks->size()) {
    log_warning("predict works on one rank, and leaves the others idle");
    if (!session.is_first()) return {};
  }

  refuse_own_input(options.output, models, *inputs.rows);
  Graph graph = trained_predictor(models, inputs, options, *session.engine, ranks);
  PredictionForm form(job.task.prediction, graph, inputs.model.like.classes);
  if (windows != nullptr) form.take_extents_from(*windows);
  check_class_options(options, form, inputs.model);
  // A single file, or a caller, needs the predictions in one place.
  const bool all_ranks_write = writes_folder && !use;
  const bool writes = !options.output.empty() && (all_ranks_write || session.is_first());
  const WriterOptions file{options.output, options.top, models.used_weights().step, options.force};
  const auto writer = writes ? open_writer(file, form, inputs) : nullptr;

  const InferenceRank own(std::move(graph), session,
                          {.weights = &model.weights(),
                           .members = models.files(),
                           .on_all_ranks = windows != nullptr,
                           .activation_bytes = options.batch > 0 ? 0 : lean_activation_bytes});
  ProgressBar bar("predicting", inputs.rows->info().rows);
  ProgressBar* progress = options.shows_progress ? &bar : nullptr;
  const auto hand_on = [&](Prediction prediction) {
    require_finite(prediction, inputs.names);
    prediction.metrics = form.metrics_of(prediction);
    if (writer) writer->add(prediction);
    if (use && !prediction.is_skipped()) use(inputs.names.shown(prediction.row), form, prediction);
  };
  PredictResult result =
      windows != nullptr
          ? predict_inputs_by_windows(own.rank(), inputs, form,
                                      {session.threads, all_ranks_write, progress}, hand_on)
          : predict_rows(own.rank(), inputs, form, progress, hand_on);
  if (writer) writer->finish();
  if (windows != nullptr) session.wait_for_all_ranks();
  if (!session.is_first()) return {};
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
