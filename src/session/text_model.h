// What drawing text must know of a language model, beside its network. Failures throw InputError.
#pragma once

#include "convoy/io/text/tokenizer.h"
#include "convoy/session/trained.h"

namespace convoy {

struct TextModel {
  std::unique_ptr<Tokenizer> tokenizer;
  std::string prompt_template;      ///< For lay_out_prompt().
  std::vector<int32_t> end_tokens;  ///< None for a model that has not learned to end a text.
  int64_t context = INT64_MAX;      ///< The most tokens that it has learned to see at once.
};

/// The tokenizer comes from the training data, or from the Hugging Face folder that the model is or
/// started from.
TextModel open_text_model(TrainedModel& model);

}  // namespace convoy
