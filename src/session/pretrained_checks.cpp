#include "pretrained_checks.h"

#include "convoy/base/input_limits.h"
#include "convoy/data/text.h"
#include "convoy/weights/huggingface.h"

namespace convoy {

bool is_pretrained_transformer(const Path& path) {
  return is_huggingface_folder(path) &&
         has_tensor_links(read_huggingface_json(path).text_or("model_type", ""));
}

Transformer read_pretrained(const Path& folder) {
  refuse_peft_adapters(folder);
  if (is_huggingface_folder(folder)) {
    return read_config(read_huggingface_json(folder), folder / huggingface_config_file);
  }
  throw InputError(
      "--init must name a model's folder, with its {}{}; `hf download NAME --local-dir FOLDER` "
      "makes one",
      huggingface_config_file, folder.empty() ? "" : fmt::format(", and {} is none", folder));
}

bool has_other_tokenizer(const Path& folder, const std::string& vocabulary_hash) {
  return !vocabulary_hash.empty() && is_present(folder / main_tokenizer_file) &&
         open_tokenizer(folder)->hash() != vocabulary_hash;
}

bool has_other_tokenizer(const Path& folder, const DatasetInfo& text) {
  const Path file = folder / main_tokenizer_file;
  const bool is_stored = !text.vocabulary_hash.empty() && !text.files.empty() && is_present(file) &&
                         read_stored_tokenizer_files(text.files[0])[main_tokenizer_file] ==
                             read_file(file, input_limit::tokenizer_file_bytes);
  return !is_stored && has_other_tokenizer(folder, text.vocabulary_hash);
}

std::vector<std::string> differences_from_pretrained(const Path& folder, const Workload& workload,
                                                     bool keeps_embedding) {
  const Transformer saved = read_pretrained(folder);
  std::vector<std::string> found;
  try {
    found = differences_in_options(saved, recognise_transformer(workload.job()).model);
  } catch (const InputError&) {
    // A network that the user has rebuilt around the weights is meant to compute something else.
  }
  if (keeps_embedding && has_other_tokenizer(folder, workload.data().train->info())) {
    found.emplace_back("the text has other tokens than the model; convert it with its --tokenizer");
  }
  return found;
}

}  // namespace convoy
