#include "text_model.h"

#include "convoy/data/describe.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/text.h"
#include "convoy/io/text/prompt.h"
#include "convoy/model/text_sampler.h"
#include "convoy/session/sources.h"
#include "convoy/weights/huggingface.h"
#include "pretrained_checks.h"

namespace convoy {
namespace {

/// Empty if there is none, or if it is gone.
Path pretrained_folder_of(TrainedModel& model) {
  for (const Path& path :
       {model.weights().path(), model.weights().base(), model.job().train.init}) {
    if (!path.empty() && is_pretrained_transformer(path)) return path;
  }
  return {};
}

/// Another text's vocabulary would turn the tokens into nonsense. The hash of a vocabulary of words
/// covers too few of them, so there the whole text must be the same.
bool is_own_text(const TrainedModel& model, Dataset& text) {
  if (const auto& inputs = model.inputs(); inputs && !inputs->like.vocabulary_hash.empty()) {
    const std::string kind = inputs->preprocessing.text_or("tokens", "");
    if (kind == "char" || kind == "bpe") {
      return inputs->like.vocabulary_hash == text.info().vocabulary_hash;
    }
  }
  const std::string& trained_on = model.weights().header().data;
  return trained_on.empty() || is_same_data(trained_on, fingerprint(text));
}

std::unique_ptr<Tokenizer> tokenizer_of_data(TrainedModel& model) {
  const std::unique_ptr<Dataset> text = open_training_data(model.job());
  if (text->info().files.empty())
    throw InputError("the run trained on synthetic tokens, which cannot be turned into text");
  if (is_own_text(model, *text)) return read_tokenizer(text->info().files[0]);
  throw InputError(
      "{} is not the text that the run trained on, or is cut into sequences differently; give that "
      "text with --set data.train=FILE, and change no other key",
      text->info().name);
}

/// The job's first file of text, if that exists.
Path present_text_of(const JobSpec& job) {
  const auto& parts = job.data.train.parts;
  return !parts.empty() && is_present(parts[0].file) ? parts[0].file : Path();
}

/// A run prefers its data's tokenizer, whose end token is the one that it has learned.
std::unique_ptr<Tokenizer> find_tokenizer(TrainedModel& model, const Path& folder) {
  const bool is_source = folder == model.weights().path();
  if (!folder.empty() && is_present(folder / main_tokenizer_file) &&
      (is_source || present_text_of(model.job()).empty())) {
    std::unique_ptr<Tokenizer> tokenizer = open_tokenizer(folder);
    const std::string hash = model.inputs() ? model.inputs()->like.vocabulary_hash : "";
    if (hash.empty() || hash == tokenizer->hash()) return tokenizer;
  }
  return tokenizer_of_data(model);
}

/// What `convert` recorded of the training data.
Tree text_record_of(TrainedModel& model) {
  if (model.inputs()) return model.inputs()->preprocessing;
  const Path file = present_text_of(model.job());
  return file.empty() ? Tree() : read_preprocessing(file);
}

/// Those at which Hugging Face's generate() stops.
std::vector<int32_t> end_tokens_in(const Path& folder) {
  const Tree config = read_huggingface_json(folder, is_present(folder / generation_config_file)
                                                        ? generation_config_file
                                                        : huggingface_config_file);
  const Tree& given = config.get("eos_token_id");
  std::vector<int32_t> tokens;
  const auto add = [&](const Tree& token) {
    if (token.is(Tree::Kind::integer)) tokens.push_back(static_cast<int32_t>(token.integer()));
  };
  add(given);
  for (const Tree& token : given.items()) add(token);
  return tokens;
}

/// A model from nothing has seen no position past its job's sequence_length, even if it has a
/// vector for one.
int64_t context_of(const JobSpec& job, const Path& folder, bool is_pretrained) {
  if (!has_window(job)) return INT64_MAX;
  const int64_t trained = job.task.sequence_length;
  const std::optional<int64_t> positions = learned_positions(job);
  if (positions) return is_pretrained ? *positions : std::min(trained, *positions);
  return folder.empty() ? trained : std::max(trained, read_pretrained(folder).context);
}

}  // namespace

TextModel open_text_model(TrainedModel& model) {
  const Path folder = pretrained_folder_of(model);
  const Tree record = text_record_of(model);
  const bool is_pretrained =
      !model.job().train.init.empty() || model.weights().header().job.empty();
  TextModel text{find_tokenizer(model, folder),
                 record.text_or(prompt_template_key, prompt_placeholder),
                 folder.empty() ? std::vector<int32_t>() : end_tokens_in(folder),
                 context_of(model.job(), folder, is_pretrained)};
  const bool has_read_records = record.has("fields");
  const std::optional<int32_t> end = text.tokenizer->end_token();
  if (end && (has_read_records || (is_pretrained && folder.empty())))
    text.end_tokens.push_back(*end);
  return text;
}

}  // namespace convoy
