// Whether a job suits the Hugging Face folder that it starts from.
#pragma once

#include "convoy/model/transformer.h"
#include "convoy/session/workload.h"

namespace convoy {

/// Whether `path` is a folder whose tensors convoy reads as a transformer's.
bool is_pretrained_transformer(const Path& path);

/// Reads the folder's config.json. Throws InputError, which speaks of --init if it has none.
Transformer read_pretrained(const Path& folder);

/// Whether the folder has a tokenizer.json, and a dataset with that hash was cut by another
/// tokenizer. Tokens that another tool stored have no hash, and are taken on trust.
bool has_other_tokenizer(const Path& folder, const std::string& vocabulary_hash);

/// The same for a text that is open. It parses no tokenizer if the text stores the folder's very
/// file, since that takes far more memory than the file's size, and no plan counts it.
bool has_other_tokenizer(const Path& folder, const DatasetInfo& text);

/// For a message: why the folder's weights would compute something else in this job than they were
/// trained to. Throws InputError if its config.json has an option that convoy lacks.
std::vector<std::string> differences_from_pretrained(const Path& folder, const Workload& workload,
                                                     bool keeps_embedding);

}  // namespace convoy
