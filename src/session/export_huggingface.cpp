#include "export_huggingface.h"

#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/data/text.h"
#include "convoy/model/templates.h"
#include "convoy/model/transformer.h"
#include "convoy/session/model_inputs.h"
#include "convoy/session/trained.h"
#include "convoy/weights/huggingface.h"
#include "pretrained_checks.h"

namespace convoy {
namespace {

/// The texts of a folder's small files, by their names.
using FolderFiles = std::map<std::string, std::string>;

struct ExportedRun {
  const WeightFile& weights;
  JobSpec job;

  DatasetInfo data() const {
    return ModelInputs::from_text(weights.header().inputs, weights.path()).like;
  }
};

std::string json_file_text(const Tree& content) {
  return to_json(content, true) + '\n';
}

void check_export_folder(const ExportOptions& options, const ExportedRun& run, const Path& origin) {
  const Path& folder = options.output;
  std::error_code absent;
  for (const Path& source : {run.weights.path(), run.weights.base(), origin}) {
    const Path own = std::filesystem::is_directory(source) ? source : source.parent_path();
    if (!std::filesystem::equivalent(folder, own, absent)) continue;
    throw InputError("{} holds weights that the run needs; choose another folder", folder);
  }
  if (std::filesystem::is_regular_file(folder)) {
    throw InputError("{} is a file; give a folder for this format", folder);
  }
  if (!options.force && !entries_of(folder).empty()) {
    throw InputError("{} is not empty; choose another folder, or pass --force", folder);
  }
}

/// Hugging Face predicts a regression's targets in their own units, so the head takes them over.
void restore_target_units(const std::vector<float>& scaling, bool is_bias,
                          std::span<float> values) {
  const size_t targets = scaling.size() / 2;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t target = i / (values.size() / targets);
    values[i] = values[i] * scaling[targets + target] + (is_bias ? scaling[target] : 0);
  }
}

/// A bias that the job leaves out is all zeros.
TransformerTensors tensors_of(const RecognisedTransformer& found, const WeightFile& weights) {
  const std::map<std::string, Shape> stored = weights.merged_shapes();
  TransformerTensors tensors;
  for (const auto& [usual, own] : found.tensors) {
    const std::string weight = own.substr(0, own.rfind('.')) + ".weight";
    if (!stored.contains(weight)) {
      throw InputError("{} lacks {}, which its job has; export it again", weights.path(), weight);
    }
    tensors.shapes[usual] = stored.contains(own) ? stored.at(own) : Shape{stored.at(weight).at(0)};
  }
  tensors.read = [&found, &weights](const std::string& usual, std::span<float> values) {
    const std::string& own = found.tensors.at(usual);
    if (weights.shapes().contains(own)) {
      weights.read_merged(own, values);
    } else {
      std::ranges::fill(values, 0.0F);
    }
    if (usual.starts_with("head.") && !weights.target_scaling().empty()) {
      restore_target_units(weights.target_scaling(), usual == "head.bias", values);
    }
  };
  return tensors;
}

/// The size of the images that the network takes, after any crop.
Shape shown_size(const JobSpec& job, const Shape& stored) {
  const Tree& augment = job.resolved.at("data").get("augment");
  const Tree& size =
      augment.has("resized_crop") ? augment.at("resized_crop").get("size") : augment.get("crop");
  if (size.is(Tree::Kind::null)) return {stored.begin(), stored.end() - 1};
  if (!size.is(Tree::Kind::list)) return {size.integer(), size.integer()};
  return {size.items().front().integer(), size.items().back().integer()};
}

/// Fills in what only the data tells of a ViT.
void describe_images(Transformer& vit, const ExportedRun& run, const TransformerTensors& tensors) {
  const DatasetInfo data = run.data();
  if (data.image_shape.size() != 3) throw InputError("Hugging Face's ViT takes only images");
  vit.image = shown_size(run.job, data.image_shape);
  vit.image.push_back(tensors.shapes.at("patches.weight").at(1));
  vit.classes = data.classes;
  const int64_t outputs = tensors.shapes.at("head.weight")[0];
  vit.classes.resize(std::min(std::ssize(vit.classes), outputs));
  while (std::ssize(vit.classes) < outputs)
    vit.classes.push_back(fmt::to_string(vit.classes.size()));
}

Tree image_processor_of(const Transformer& vit, const ExportedRun& run) {
  const auto per_channel = [&](std::vector<double> values) {
    values.resize(vit.image.back(), values.at(0));
    return Tree::list_of(values);
  };
  const DType pixels = run.data().pixel_type;
  return Tree::table({{"image_processor_type", "ViTImageProcessor"},
                      {"size", Tree::table({{"height", vit.image[0]}, {"width", vit.image[1]}})},
                      {"do_rescale", pixels != DType::f32},
                      {"rescale_factor", 1.0 / (pixels == DType::u16 ? UINT16_MAX : UINT8_MAX)},
                      {"image_mean", per_channel(run.job.data.mean)},
                      {"image_std", per_channel(run.job.data.std)}});
}

const char* problem_type_of(Head head) {
  if (head == Head::values) return "regression";
  return head == Head::any_classes ? "multi_label_classification" : "single_label_classification";
}

/// The tokenizer in the run's dataset. Null if that is gone, or has no tokenizer.json.
std::unique_ptr<Tokenizer> stored_tokenizer(const ExportedRun& run) {
  const std::string hash = run.data().vocabulary_hash;
  const std::vector<PartSpec>& parts = run.job.data.train.parts;
  if (!hash.empty() && !parts.empty() && is_present(parts[0].file)) {
    std::unique_ptr<Tokenizer> stored = read_tokenizer(parts[0].file);
    if (stored->hash() == hash) return stored;
  }
  return nullptr;
}

/// The files of the tokenizer in `origin`, unless the run had other tokens. They are copied as they
/// are, since tokens that another tool stored may come from a kind of tokenizer that convoy lacks.
FolderFiles tokenizer_files_in(const Path& origin, const ExportedRun& run) {
  FolderFiles files;
  if (origin.empty() || has_other_tokenizer(origin, run.data().vocabulary_hash)) return files;
  std::vector<const char*> names{"tokenizer.model", "vocab.json", "merges.txt"};
  names.insert(names.end(), tokenizer_file_names.begin(), tokenizer_file_names.end());
  for (const char* name : names) {
    if (!is_present(origin / name)) continue;
    files[name] = read_file(origin / name, input_limit::tokenizer_file_bytes);
  }
  return files;
}

/// Without a class, AutoTokenizer would rebuild the tokenizer as that of the model's family.
void name_tokenizer_class(const Tokenizer& tokenizer, FolderFiles& files) {
  const std::string name = "tokenizer_config.json";
  Tree config = files.contains(name) ? parse_json(files.at(name), name) : Tree::table();
  if (config.has("tokenizer_class")) return;
  config.set("tokenizer_class", "PreTrainedTokenizerFast");
  if (const std::optional<int32_t> end = tokenizer.end_token(); end && !config.has("eos_token")) {
    std::string text;
    tokenizer.decode(std::array{*end}, text);
    config.set("eos_token", text);
  }
  files[name] = json_file_text(config);
}

void add_tokenizer(const ExportedRun& run, const Path& origin, Tree& config, FolderFiles& files) {
  const std::unique_ptr<Tokenizer> tokenizer = stored_tokenizer(run);
  if (origin.empty()) {
    // The family's own numbers would stand for other tokens.
    const std::optional<int32_t> end = tokenizer ? tokenizer->end_token() : std::nullopt;
    config.set("bos_token_id", Tree());
    config.set("eos_token_id", end ? Tree(*end) : Tree());
  }
  FolderFiles found = tokenizer ? tokenizer->files() : tokenizer_files_in(origin, run);
  if (found.empty()) {
    return log_warning(
        "the folder gets no tokenizer, since the run's dataset is gone or has no tokenizer.json");
  }
  files.merge(found);
  if (tokenizer && origin.empty()) name_tokenizer_class(*tokenizer, files);
}

/// The run's first config.json still gives what a job does not say, such as the special tokens and
/// the longest context of rotary positions.
Tree config_after(const Path& origin, const Transformer& model) {
  Tree config = config_of(model);
  if (origin.empty()) return config;
  Tree earlier = read_huggingface_json(origin);
  for (const char* stale : {"_name_or_path", "transformers_version", "rope_parameters",
                            "layer_types", "dtype", "num_labels"}) {
    earlier.erase(stale);
  }
  if (earlier.has("max_position_embeddings")) config.erase("max_position_embeddings");
  if (earlier.text_or("model_type", "") == "mistral") earlier.erase("sliding_window");
  earlier.merge(config);
  return earlier;
}

/// What the run that wrote `checkpoint` started from. Empty if that cannot be told.
Path init_of(const Path& checkpoint) {
  try {
    if (!starts_like_hdf5(checkpoint)) return {};
    return job_in(read_checkpoint_header(checkpoint), checkpoint).train.init;
  } catch (const InputError&) {
    return {};
  }
}

/// The folder that the run started from, itself or by way of earlier runs, if it is still there and
/// of the same family. One that has moved may still be the run's base.
Path origin_of(const ExportedRun& run, const Transformer& model) {
  constexpr int most_earlier_runs = 64;  // Checkpoints that were replaced could form a circle.
  Path start = run.job.train.init;
  for (int i = 0; i < most_earlier_runs && std::filesystem::is_regular_file(start); ++i) {
    start = init_of(start);
  }
  for (const Path& folder : {start, run.weights.base()}) {
    if (!is_pretrained_transformer(folder)) continue;
    if (read_pretrained(folder).family == model.family) return folder;
  }
  return {};
}

RecognisedTransformer recognise_run(const ExportedRun& run) {
  try {
    return recognise_transformer(run.job);
  } catch (const InputError& error) {
    throw InputError(
        "the network of {} is no GPT-2, Llama or ViT, since {}; export it as safetensors",
        run.weights.path(), error.what());
  }
}

}  // namespace

int64_t export_huggingface(const WeightFile& weights, const ExportOptions& options) {
  const ExportedRun run{weights, job_in(weights.header(), weights.path())};
  RecognisedTransformer found = recognise_run(run);
  const Path origin = origin_of(run, found.model);
  check_export_folder(options, run, origin);
  const TransformerTensors tensors = tensors_of(found, weights);

  if (!found.model.reads_text()) describe_images(found.model, run, tensors);
  Tree config = config_after(origin, found.model);
  const DType type = storage_of(options.precision);
  config.set("torch_dtype",
             is_half(type) ? (type == DType::f16 ? "float16" : "bfloat16") : "float32");
  FolderFiles files;
  if (found.model.reads_text()) {
    add_tokenizer(run, origin, config, files);
  } else {
    config.set("problem_type", problem_type_of(head_of_job(run.job.resolved)));
    files[image_processor_file] = json_file_text(image_processor_of(found.model, run));
  }
  if (const char* name = generation_config_file; !origin.empty() && is_present(origin / name)) {
    files[name] = json_file_text(read_huggingface_json(origin, name));
  }

  const int64_t count =
      write_huggingface_weights(options.output, config.at("model_type").text(), tensors, type);
  for (const auto& [name, text] : files) write_file(options.output / name, text);
  // This comes last, since no tool takes a folder without it for a model.
  write_file(options.output / huggingface_config_file, json_file_text(config));
  return count;
}

}  // namespace convoy
