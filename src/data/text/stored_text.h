// What a dataset file holds beside a text's tokens: their meaning, and the records' lengths.
// Failures throw InputError.
#pragma once

#include "convoy/data/text.h"
#include "convoy/io/hdf5/h5.h"

namespace convoy {

/// Sets the `vocabulary` and the `vocabulary_hash`, if the file has a tokenizer or a list of
/// tokens.
void describe_vocabulary(const h5::File& file, DatasetInfo& info);

/// The names of the tokenizer's files that it holds.
std::vector<std::string> stored_tokenizer_files(const h5::File& file);

/// A prompt with its response, by places among the tokens.
struct StoredRecord {
  int64_t begin = 0;
  int32_t prompt = 0;  ///< Its number of tokens, which like the response's is at least 1.
  int32_t response = 0;

  int64_t size() const { return int64_t{prompt} + response; }
};

/// Appends the records of a shard whose tokens have these `places`. Returns false if it holds plain
/// text.
bool read_records(const h5::File& file, const DatasetLocation& shard, Range places,
                  std::vector<StoredRecord>& records);

}  // namespace convoy
