// The model that `predict` runs, as an ONNX file.
#include "export_onnx.h"

#include <cstring>

#include "convoy/base/log.h"
#include "convoy/base/samples.h"
#include "convoy/data/features.h"
#include "convoy/eval/prediction.h"
#include "convoy/io/output_names.h"
#include "convoy/model/windows.h"
#include "convoy/onnx/file.h"
#include "convoy/onnx/translate.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/probabilities.h"
#include "convoy/session/sources.h"
#include "convoy/weights/safetensors.h"
#include "predicting_models.h"

namespace convoy {
namespace {

void check_onnx_name(const Path& output, bool force) {
  if (std::filesystem::is_directory(output) || !output.has_filename()) {
    throw InputError("{} is a folder; give a file, such as {}", output, output / "model.onnx");
  }
  require_suffix(output, {".onnx"}, "ONNX");
  if (std::filesystem::exists(output) && !onnx::is_own_file(output) && !force) {
    throw InputError("{} exists and is not an earlier export; choose another name, or pass --force",
                     output);
  }
}

void require_exportable(PredictingModels& models, const Path& output) {
  for (const WeightFile* weights : models.files()) {
    std::error_code absent;
    if (std::filesystem::equivalent(output, weights->path(), absent) ||
        std::filesystem::equivalent(output, weights->base(), absent)) {
      throw InputError("{} holds the model's own weights; choose another name", output);
    }
  }
  const TaskSpec& task = models.first().job().task;
  if (!task.content.arrays.empty()) require_predictor(models.first().job());
  if (task.prediction == PredictionKind::none && !task.reads_text()) {
    throw InputError(
        "ONNX holds the model that predict runs, and the task \"{}\" has none; export it as "
        "safetensors",
        task.type);
  }
}

ModelInputs inputs_to_export(TrainedModel& model) {
  const JobSpec& job = model.job();
  if (model.inputs()) return model.inputs().value();
  return inputs_of(job.data.train, *open_training_data(job));
}

std::string describe_input(const ModelInputs& inputs) {
  const DatasetInfo& data = inputs.like;
  if (data.pixel_type == DType::i32) {
    return "int64 [batch, position]: the numbers of tokens. Any may fill up a shorter text.";
  }
  if (is_features(data.image_shape)) {
    return "float32 [batch, feature], in the features' own units. NaN marks a missing value.";
  }
  const char* axes =
      std::array{"length", "height, width", "depth, height, width"}.at(data.image_shape.size() - 2);
  return fmt::format(
      "float32 [batch, channel, {}]: {}. The model applies the job's mean and std itself.", axes,
      data.pixel_type == DType::u8    ? "8-bit pixels divided by 255, so from 0 to 1"
      : data.pixel_type == DType::u16 ? "16-bit pixels divided by 65535, so from 0 to 1"
                                      : "the values as training read them, after any window or "
                                        "z-score that the metadata names");
}

std::vector<onnx::Binding> bind_inputs(const Program& program, const ModelInputs& inputs) {
  if (const ValueId tokens = program.find_feed(field::tokens); tokens != no_value) {
    return {{"input", tokens, false, describe_input(inputs)}};
  }
  std::vector<onnx::Binding> all{
      {"input", program.find_feed(field::image), true, describe_input(inputs)}};
  if (program.reads(field::captions)) {
    all.push_back({field::captions, program.find_feed(field::captions), false,
                   "int64 [batch, word]: each word's bucket, or -1 for no word."});
  }
  return all;
}

/// The outputs have the names of the arrays that `predict` writes.
std::vector<onnx::Binding> bind_outputs(Program& program, const TaskSpec& task) {
  const ValueId result =
      std::ranges::find(program.outputs(), output::prediction, &Output::name)->value;
  if (task.reads_text()) {
    return {{"logits", result, false, "float32 [batch, position, token], for the next token."}};
  }
  if (task.prediction == PredictionKind::picture) {
    return {{"images", result, true, "float32 [batch, channel, ...], on the scale of the input."}};
  }
  if (!task.predicts_classes()) {
    return {{"values", result, true, "float32 [batch, target, ...], in the targets' own units."}};
  }
  const bool is_exclusive = task.prediction != PredictionKind::any_classes;
  program.begin_layer("output");
  return {{"probabilities",
           program.apply(is_exclusive ? ops::probabilities() : ops::sigmoid(), {result}), true,
           is_exclusive ? "float32 [batch, class, ...]: the softmax of the logits."
                        : "float32 [batch, class]: the sigmoid of each logit."},
          {"logits", result, true, "float32 [batch, class, ...]."}};
}

/// What `predict` does to a case before and after the network.
Tree describe_windows(const PatchSpec& spec) {
  Tree intensities = Tree::list();
  for (const IntensityRule& rule : spec.intensities) {
    const Tree window =
        rule.window ? Tree::list_of(std::vector{rule.window->low, rule.window->high}) : Tree();
    intensities.push(Tree::table({{"z_score", rule.z_score}, {"window", window}}));
  }
  return Tree::table({{"size", Tree::list_of(spec.size)},
                      {"overlap", spec.overlap},
                      {"spacing", Tree::list_of(spec.spacing)},
                      {"intensities", intensities}});
}

/// Texts are stored as they are, and all else as JSON.
Tree metadata_of(PredictingModels& models, const ModelInputs& inputs, const Graph& predictor) {
  const JobSpec& job = models.first().job();
  const PredictionForm form(job.task.prediction, predictor, inputs.like.classes);
  Tree all = Tree::table({{"task", job.task.type}, {"input", describe_input(inputs)}});
  if (job.task.predicts_classes()) all.set("classes", Tree::list_of(form.metric_names));
  if (form.kind == PredictionKind::values) all.set("targets", Tree::list_of(form.metric_names));
  if (!form.target_names.empty()) all.set("targets", Tree::list_of(form.target_names));
  if (const auto columns = feature_columns_in(inputs.preprocessing); !columns.empty()) {
    all.set("features", Tree::list_of(feature_names(columns)));
  }
  if (!inputs.preprocessing.is(Tree::Kind::null)) all.set("preprocessing", inputs.preprocessing);
  if (job.task.reads_text()) all.set("vocabulary_hash", inputs.like.vocabulary_hash);
  if (const Shape window = window_extents(job, inputs.shape(job)); !window.empty()) {
    all.set("windows", describe_windows(window_spec(job, window)));
  }
  const auto joined = [&](auto field) {
    return join(transformed(models.files(), [&](const WeightFile* file) {
      return fmt::to_string(file->header().*field);
    }));
  };
  all.set("step", joined(&CheckpointHeader::step));
  all.set("weights_hash", joined(&CheckpointHeader::weights_hash));
  return all;
}

/// As in a safetensors file, vectors stay in fp32. The model widens the rest, and computes in fp32.
void store_weights_in_fp16(onnx::Model& model) {
  std::vector<onnx::Node> casts;
  for (onnx::Initializer& tensor : model.initializers) {
    if (!tensor.is_weight || tensor.shape.size() < 2) continue;
    const std::string name = tensor.name;
    tensor.read = [whole = tensor] {
      std::vector<float> values(element_count(whole.shape));
      std::memcpy(values.data(), whole.read().data(), whole.bytes());
      return safetensors_bytes(values, DType::f16, whole.name);
    };
    tensor.type = onnx::Type::f16;
    tensor.name += "/fp16";
    casts.push_back(
        {"Cast", {tensor.name}, {name}, {{"to", static_cast<int64_t>(onnx::Type::f32)}}});
  }
  model.graph.nodes.insert(model.graph.nodes.begin(), casts.begin(), casts.end());
}

onnx::Model translate_predictor(PredictingModels& models) {
  const ModelInputs inputs = inputs_to_export(models.first());
  const auto predictor_at = [&](int64_t batch) {
    JobSpec job = models.first().job();
    job.train.batch = job.train.micro_batch = batch;
    Graph graph = build_plain_predictor(job, inputs.shape(job));
    models.give_weights_to(graph);
    return graph;
  };
  const JobSpec& job = models.first().job();
  // A module pads a smaller batch than it allows, and that padding must not pass for its graph.
  const Range allowed = job.micro_batches();
  const int64_t known_batch = std::clamp(job.train.micro_batch, allowed.begin, allowed.end - 1);
  const auto model_for = [&](int64_t batch) {
    if (batch < allowed.begin || batch >= allowed.end) {
      throw InputError("the module does not allow batches of {}", batch);
    }
    Graph graph = predictor_at(batch);
    const onnx::Signature signature{bind_inputs(graph.eval, inputs),
                                    bind_outputs(graph.eval, job.task)};
    return onnx::translate(graph.eval, graph.variables, signature);
  };
  auto [model, inner_batch] = onnx::for_any_batch(model_for, known_batch);
  if (inner_batch > 0) {
    log_warning(
        "the network's graph is tied to the size of its batch, so the ONNX model is a loop that "
        "takes {} at a time, which not every runtime supports",
        count_of(inner_batch, "sample"));
  }
  const Tree metadata = metadata_of(models, inputs, predictor_at(known_batch));
  for (const std::string& key : metadata.keys()) {
    const Tree& value = metadata.at(key);
    model.metadata.emplace_back(key, value.is(Tree::Kind::text) ? value.text() : to_json(value));
  }
  model.description = "The input is " + describe_input(inputs);
  model.producer_version = CONVOY_VERSION;
  return std::move(model);
}

}  // namespace

ExportResult export_onnx(const ExportOptions& options) {
  if (!is_among(options.precision, {"fp32", "fp16"})) {
    throw InputError(
        "--precision must be fp32 or fp16 for ONNX, found '{}'; ONNX Runtime's own tools can "
        "quantise a file in fp32",
        options.precision);
  }
  check_onnx_name(options.output, options.force);
  PredictingModels models({.source = options.source, .checkpoint = options.checkpoint}, {});
  require_exportable(models, options.output);
  const TrainedModel& first = models.first();
  if (is_half(models.first().job().train.storage)) {
    log_info("the ONNX model computes in fp32, as predict does with --set train.precision=fp32");
  }

  onnx::Model model = translate_predictor(models);
  if (options.precision == "fp16") store_weights_in_fp16(model);
  const Path data = onnx::external_data_path(options.output);
  const bool has_data = onnx::has_external_data(model);
  if (has_data && !onnx::is_own_file(options.output)) require_new_file(data, options.force);
  onnx::write_model(model, options.output);
  if (has_data) log_info("the weights lie in {}, which must stay beside the model", data);

  const bool is_mean = models.files().size() > 1;
  return {.file = options.output,
          .model = models.used_weights().file,
          .step = models.used_weights().step,
          .tensors = std::ranges::count(model.initializers, true, &onnx::Initializer::is_weight),
          .precision = options.precision,
          .bytes = static_cast<int64_t>(std::filesystem::file_size(options.output) +
                                        (has_data ? std::filesystem::file_size(data) : 0)),
          .weights_hash = is_mean ? "" : first.weights().header().weights_hash,
          .folds = std::ssize(models.used_weights().folds)};
}

}  // namespace convoy
