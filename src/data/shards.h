// From what a job names to the files and splits that hold the rows. Failures throw InputError.
#pragma once

#include "convoy/data/dataset.h"

namespace convoy {

/// The files that a glob matches, in natural order, or those that a text file lists; else `path`.
std::vector<Path> list_files(const Path& path);

/// Each is one split of one file. No two are the same, and there is at least one.
/// `copies` is as for open_datasets().
std::vector<DatasetLocation> find_shards(const std::vector<DatasetLocation>& parts,
                                         const Path& copies = {});

/// Throws unless two shards name the same classes.
void require_same_classes(const DatasetInfo& first, const DatasetInfo& other);

/// What HDF5 keeps for any open file, and what a shard holds that HDF5 has closed.
constexpr int64_t bytes_per_open_file = 768 << 10;
constexpr int64_t bytes_per_direct_shard = 8 << 10;

/// Whether the arrays of so many shards may each keep a descriptor.
bool has_descriptors_for(int64_t shards);

}  // namespace convoy
