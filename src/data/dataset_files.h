// The files of a dataset that is being written: the main one, and any shards beside it.
#pragma once

#include <functional>
#include <map>

#include "convoy/data/dataset_writer.h"
#include "convoy/io/hdf5/h5.h"

namespace convoy {

/// The files appear under their names only on publish(). Failures throw Error.
class DatasetFiles {
 public:
  /// It first removes what a killed conversion to `path` has left of those `splits`. The `header`
  /// must outlive it, and its own splits do not count.
  DatasetFiles(const Path& path, const DatasetHeader& header,
               const std::vector<std::string>& splits, int64_t format_version);

  h5::File& main_file() { return file_; }

  /// Divides the split's `rows` among shards, lists those in the main file, and returns the rows
  /// and the path of each. A shard takes `fixed_bytes` and bytes_of(row) for each row, beside what
  /// every file has. Throws InputError if a row is too large, or a shard's name is taken by a file
  /// that is no shard of this dataset.
  std::vector<std::pair<Range, Path>> list_shards(const std::string& split, int64_t rows,
                                                  int64_t fixed_bytes,
                                                  const std::function<int64_t(int64_t)>& bytes_of);

  /// A shard's groups and arrays must be destroyed before it is closed.
  h5::File& create_shard(const Path& shard);
  void close_shard(const Path& shard);

  /// Writes the header's record of preprocessing to the main file again.
  void update_record();

  /// Replaces an earlier dataset of that name, with its shards.
  void publish(const std::string& content_hash);

 private:
  struct Shard {
    std::unique_ptr<PendingFile> pending;
    std::unique_ptr<h5::File> file;
  };

  h5::File create_file(const PendingFile& pending, const Path& path) const;

  Path path_;
  const DatasetHeader& header_;
  int64_t format_version_;
  PendingFile pending_;
  h5::File file_;
  std::map<Path, Shard> shards_;
};

/// What a text takes in a file beside its characters, and what an array takes beside its values.
constexpr int64_t bytes_per_text = 64;
constexpr int64_t bytes_per_array = 4 << 10;

/// An upper bound on what texts take in a file, whose heaps grow by doubling.
int64_t text_bytes(std::span<const std::string> texts);

/// An upper bound on what so many bytes take in a file once they are deflated in `chunks`.
int64_t deflated_bytes(int64_t bytes, int64_t chunks);

}  // namespace convoy
