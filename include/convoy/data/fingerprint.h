// Telling whether a dataset is still the one that it was.
#pragma once

#include "convoy/data/dataset.h"

namespace convoy {

constexpr int64_t most_fingerprinted_bytes = 256 << 20;

/// The rows, shape, type and chunking, and a hash of the class names and the rows. Of a dataset
/// above `most_bytes` it takes only 32 rows, and so misses an edit of a few. Checkpoints hold it,
/// so its value for a given dataset must never change.
std::string fingerprint(Dataset& dataset, int64_t most_bytes = most_fingerprinted_bytes);

/// A hash of its files' sizes and times of modification, which any edit changes, and a copy may.
std::string file_stamp(const DatasetInfo& info);

}  // namespace convoy
