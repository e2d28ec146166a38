#include <algorithm>
#include <bit>
#include <cmath>

#include "commands.h"
#include "convoy/base/heap.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/exec/metrics.h"
#include "convoy/session/inference_rank.h"
#include "convoy/session/predict_inputs.h"

namespace convoy::cli {
namespace {

// Unless --batch is given, the CPU keeps to so much for a micro-batch and for all lanes, as far as
// a single sample allows.
constexpr int64_t lean_micro_batch_bytes = 4 << 20;
constexpr int64_t lean_activation_bytes = 16 << 20;

Graph predictor_for(JobSpec job, const ModelInputs& inputs, int64_t micro_batch, int64_t slots) {
  job.train.micro_batch = micro_batch;
  job.train.batch = micro_batch * slots;
  return build_predictor(job, inputs.shape(job));
}

/// It goes by the model alone, since it can change the last bits of an answer.
int64_t usual_micro_batch(const JobSpec& job, const ModelInputs& inputs,
                          const DeviceModel& device) {
  if (device.runs_ahead) return job.train.micro_batch;
  const int64_t bytes = plan_programs(predictor_for(job, inputs, 1, 1), device).activation_bytes;
  return static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(lean_micro_batch_bytes / bytes, 1, 32)));
}

void refuse_own_input(const Arguments& arguments, const TrainedModel& model, const Dataset& rows) {
  if (!arguments.has("output") || !std::filesystem::exists(arguments.text("output"))) return;
  const auto is_output = [&](const Path& file) {
    std::error_code absent;
    return std::filesystem::equivalent(file, arguments.text("output"), absent);
  };
  if (!is_output(model.weights().path()) && std::ranges::none_of(rows.info().files, is_output))
    return;
  throw InputError("{} is being read; choose another name for the output",
                   arguments.text("output"));
}

void check_class_names(const Arguments& arguments, const AnswerForm& form,
                       const ModelInputs& inputs) {
  if (!arguments.has("classes")) return;
  if (!form.has_classes()) throw InputError("--classes is for models of classes; drop it");
  if (inputs.like.classes.size() == form.figures.size()) return;
  throw InputError("{} has {}, but the model scores {} classes; give a name for each",
                   arguments.text("classes"), count_of(std::ssize(inputs.like.classes), "line"),
                   form.figures.size());
}

/// Returns `samples`, `skipped`, and for pictures the `means` of their scores.
Tree answer_all(const Rank& rank, const PredictInputs& inputs, const AnswerForm& form,
                AnswerWriter& writer, bool shows_progress) {
  const int64_t rows = inputs.rows->info().rows;
  std::vector<double> sums(form.kind == AnswerForm::Kind::picture ? form.figures.size() : 0);
  int64_t answered = 0;
  ProgressBar bar("predicting", rows);
  predict(rank, *inputs.rows, [&](const Prediction& prediction) {
    if (!std::ranges::all_of(prediction.values, [](float value) { return std::isfinite(value); })) {
      throw Error(
          "the prediction for {} is not finite; check the input's range, or try --set "
          "train.precision=fp32",
          inputs.names.shown(prediction.row));
    }
    writer.add({prediction.row, prediction.values, form.figures_of(prediction)});
    answered += prediction.values.empty() ? 0 : 1;
    for (size_t i = 0; i < prediction.scores.size(); ++i) sums[i] += prediction.scores[i];
    if (shows_progress) bar.update(prediction.row + 1);
  });
  if (answered == 0) throw InputError("none of the inputs could be used");
  Tree result = Tree::table({{"samples", answered}, {"skipped", rows - answered}});
  if (!sums.empty()) result.set("means", Tree::table());
  for (size_t i = 0; i < sums.size(); ++i) {
    result.find("means")->set(form.figures[i], sums[i] / static_cast<double>(answered));
  }
  return result;
}

std::string format_prediction_result(const Tree& result, TrainedModel& model) {
  std::string text;
  if (result.has("output")) {
    text = fmt::format("wrote {} to {}{}\n", count_of(result.at("samples").integer(), "prediction"),
                       result.at("output").text(), model.step_phrase());
  }
  if (!result.has("means")) return text;
  return fmt::format("{}{}{}\n", text,
                     model.job().task.type == "inpaint" ? "mean over the holes: " : "mean: ",
                     format_metrics(result.at("means")));
}

void run_predict(const Arguments& arguments, Session& session) {
  const std::vector<std::string>& words = arguments.all_operands();
  if (words.size() < 2) arguments.operands(2);  // refuses, with the example
  const std::span<const std::string> operands = std::span(words).subspan(1);
  TrainedModel model(words[0], arguments, dataset_override(operands));
  const JobSpec& job = model.job();
  require_predictor(job);
  keep_heap_small();
  start_inference_device(arguments, session, job.train);
  if (session.ranks->size() > 1)
    log_warning("predict works on one rank, and leaves the others idle");
  if (session.ranks->rank() != 0) return;

  const PredictInputs inputs = open_predict_inputs(operands, model, arguments, session.threads);
  refuse_own_input(arguments, model, *inputs.rows);
  const int64_t micro_batch = arguments.integer(
      "batch", 1, 1'000'000, usual_micro_batch(job, inputs.model, session.engine->model()));
  const int64_t slots = std::min<int64_t>(session.engine->stream_count(),
                                          ceil_div(inputs.rows->info().rows, micro_batch));
  Graph graph = predictor_for(job, inputs.model, micro_batch, slots);
  model.give_weights_to(graph);
  const AnswerForm form(job.task, graph, inputs.model.like.classes);
  check_class_names(arguments, form, inputs.model);
  const std::unique_ptr<AnswerWriter> writer = make_answer_writer(arguments, form, inputs.names);

  const InferenceRank own(std::move(graph), session,
                          {.weights = &model.weights(),
                           .activation_bytes = arguments.has("batch") ? 0 : lean_activation_bytes});
  // Lines of answers show the progress themselves.
  Tree result = model.describe();
  result.merge(answer_all(own.rank(), inputs, form, *writer,
                          arguments.has("output") || arguments.has("json")));
  if (arguments.has("output")) result.set("output", arguments.text("output"));
  if (!writer->finish(result)) arguments.print(result, format_prediction_result(result, model));
}

}  // namespace

Command predict_command() {
  return {
      .name = "predict",
      .operand = "MODEL INPUT...",
      .summary = "Run a model on images, volumes, folders of them, or FILE.h5:SPLIT",
      .example = "convoy predict runs/photos new-photos/ -o predictions.csv",
      .options = with_device_options(model_options(
          {{"output,o", "PATH", "a .csv or .h5 file, or a new folder for a PNG each"},
           {"top", "K", "list the K best classes (default: 5, and in CSV a column for each class)"},
           {"classes", "FILE", "the classes' names, one on each line"},
           {"encoding", "NAME", "that file's encoding, where it is not UTF-8"},
           {"size", "SIZE", "for weights from another tool: what to bring images to"},
           {"batch", "N", "samples at a time on each thread: faster, in more memory"},
           {"skip-bad", "", "go on without files that cannot be used"},
           {"force", "", "replace an existing output file"}})),
      .run_on_ranks = run_predict};
}

}  // namespace convoy::cli
