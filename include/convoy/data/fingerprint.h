// Telling whether a dataset is still the one that it was.
#pragma once

#include "convoy/data/dataset.h"

namespace convoy {

/// Where the hash of a large dataset's images comes from.
enum class HashSource { stored_if_valid, rows };

/// The number of rows, their shape, type and chunking, and a hash of the class names and of all
/// rows with their labels or extras. It depends on the content alone, so a copy has the same one.
/// Checkpoints hold it, so its value for a given dataset must never change. Windows have the
/// fingerprint of their source.
///
/// Up to 256 MiB it reads everything. Above that it uses the hash that `convert` stored, and reads
/// a dataset without a valid one in full. Where that would be over 256 GiB, it is only the
/// sampled_fingerprint(). Rows that are cut from cases have the fingerprint of those, which always
/// covers them all.
std::string fingerprint(Dataset& given, HashSource source = HashSource::stored_if_valid);

/// How much of the images fingerprint() reads, leaving out a sample of a few rows.
int64_t fingerprinted_bytes(const DatasetInfo& info);

/// A fingerprint of only 32 rows. It is quick, and misses an edit of a few.
std::string sampled_fingerprint(Dataset& given);

/// Whether two fingerprints, or texts that hold one each, may be of the same data. Use this in
/// place of ==, since release 0.1.0 recorded only the sampled fingerprint of a large dataset.
bool is_same_data(const std::string& recorded, const std::string& current);

/// Whether it is the fingerprint of a large dataset, with a hash of all its rows.
bool has_content_hash(const std::string& fingerprint);

/// Whether the `fingerprint` of such a dataset covers all its rows.
bool covers_all_rows(const std::string& fingerprint, const DatasetInfo& info);

/// A hash of its files' sizes and times of modification, which any edit changes, and a copy may.
std::string file_stamp(const DatasetInfo& info);

/// A hash of its files' inodes and times of last status change, which no program can set back.
std::string change_stamp(const DatasetInfo& info);

}  // namespace convoy
