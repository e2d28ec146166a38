// Which stored rows a source reads, so that held-out data can be told from training data.
#pragma once

#include <map>

#include "convoy/data/dataset.h"

namespace convoy {

/// Rows go by the array on disk that holds them. So it sees through globs, lists, shards, symbolic
/// and hard links, HDF5's own links, virtual arrays, Fuel's row ranges, and copies of what
/// `convert` wrote.
class RowSet {
 public:
  /// It reads no rows. Throws InputError.
  explicit RowSet(const std::vector<DatasetLocation>& parts);

  /// Two shards that have rows in common, each as "val.h5:train".
  struct Overlap {
    std::string own;
    std::string other;
  };

  std::optional<Overlap> overlap_with(const RowSet& other) const;
  bool has_same_rows_as(const RowSet& other) const;

  /// The first of its shards that is named as test data; empty if none is.
  const std::string& test_split() const { return test_split_; }

 private:
  struct Run {
    Range rows;
    size_t shard;
  };

  void add(const DatasetLocation& shard);
  void name_shard(const DatasetLocation& shard, const std::string& split);

  std::vector<std::string> shard_names_;
  std::map<std::string, std::vector<Run>> runs_;  // by array, sorted by their first row
  std::string test_split_;
};

}  // namespace convoy
