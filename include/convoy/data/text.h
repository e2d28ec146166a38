// A text's tokens as a dataset. Failures throw InputError.
#pragma once

#include "convoy/data/dataset.h"
#include "convoy/io/text/tokenizer.h"

namespace convoy {

struct DatasetHeader;

/// Window w holds the `length` + 1 tokens from w * `length` on, as int32: inputs, and one place
/// later their targets. Places past the text's end hold -1.
///
/// Of prompts with responses, a row is one record instead, filled up with -1 or cut off. It also
/// has `length` int32 targets: the next token where that belongs to the response, and else -1. A
/// record with no target is left out, and `streams` and `whole` have no effect.
struct TextCut {
  int64_t length = 1;
  /// The windows form this many runs, and row r is window r / streams of run r % streams. So with a
  /// stream for each sample of a batch, unshuffled steps continue each other.
  int64_t streams = 1;
  bool whole = false;  ///< Covers every token. Else it ends with the last rows that are all full.
};

/// The tokens of all `parts`, one after the other. `copies` is as for open_datasets().
std::unique_ptr<Dataset> open_text(const std::vector<DatasetLocation>& parts, const TextCut& cut,
                                   const Path& copies = {});

/// What is known of a text before its sequence_length is chosen.
struct TextFacts {
  int64_t tokens = 0;
  int64_t vocabulary = 0;  ///< This and the hash are as in DatasetInfo.
  std::string vocabulary_hash;

  // These are 0 unless it holds prompts with responses.
  int64_t records = 0;
  int64_t response_tokens = 0;
  int64_t longest_record = 0;  ///< In tokens. A sequence_length of one less cuts no record off.
};

/// Whether the location is a split of tokens.
bool holds_text(const DatasetLocation& location);

TextFacts describe_text(const std::vector<DatasetLocation>& parts);

/// The tokenizer that made the tokens in a dataset file.
std::unique_ptr<Tokenizer> read_tokenizer(const Path& path);

/// The texts of the Hugging Face tokenizer that a dataset stores, unparsed. None if it has none.
TokenizerFiles read_stored_tokenizer_files(const Path& path);

/// For lay_out_prompt(). It changes nothing unless the file holds prompts with responses.
std::string read_prompt_template(const Path& path);

/// Where the record of preprocessing has that template.
constexpr const char* prompt_template_key = "prompt_template";

// These add to a file that is to be written what the functions above read.

void store_vocabulary(const Vocabulary& vocabulary, DatasetHeader& header);
/// For one that has files().
void store_tokenizer(const Tokenizer& tokenizer, DatasetHeader& header);
/// `lengths` has two numbers for each record: the tokens of its prompt, and of its response.
void store_lengths(const std::string& split, std::span<const int32_t> lengths,
                   DatasetHeader& header);

}  // namespace convoy
