// A text's tokens as a dataset. Failures throw InputError.
#pragma once

#include "convoy/data/dataset.h"
#include "convoy/io/text/tokenizer.h"

namespace convoy {

/// Window w holds the `length` + 1 tokens from w * `length` on, as int32: inputs, and one place
/// later their targets. Places past the text's end hold -1.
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

/// The tokenizer that made the tokens in a dataset file.
std::unique_ptr<Tokenizer> read_tokenizer(const Path& path);

}  // namespace convoy
