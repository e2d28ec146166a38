#include "convoy/data/row_set.h"

#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/data/foreign/names.h"
#include "foreign/array_names.h"
#include "shards.h"

namespace convoy {
namespace {

/// The images of a shard, its tiles or its tokens.
Arrays find_inputs(const h5::File& file, DatasetLocation shard) {
  const std::string tokens = shard.split + "/tokens";
  if (shard.inputs.empty() && file.has_array(tokens)) {
    return {.name = shard.split, .images = tokens};
  }
  if (std::string tiles = find_image_tiles(file, shard); !tiles.empty()) {
    return {.name = shard.split, .images = std::move(tiles)};
  }
  shard.content = {.kind = RowContent::Kind::nothing};
  return find_arrays(file, shard);
}

/// What `convert` wrote goes by its content, so that a copy is the same array.
std::string key_of(const h5::Array& array) {
  const std::optional<RowsHash> hash = stored_hash_of(array);
  return hash ? hash->hex() : array.id();
}

std::vector<Range> runs_of(const RowChoice& choice, int64_t count) {
  std::vector<Range> runs;
  for (int64_t row = 0; row < count; row += runs.back().size()) {
    runs.push_back(choice.run_at({row, count}));
  }
  return runs;
}

/// A folder that is converted on its own becomes the split "train", so there the file's name tells.
bool is_test_data(const DatasetLocation& shard, const std::string& split) {
  if (role_of_split(split) == SplitRole::test) return true;
  return role_of_split(shard.file.stem().string()) == SplitRole::test && split == "train";
}

}  // namespace

RowSet::RowSet(const std::vector<DatasetLocation>& parts) {
  for (const DatasetLocation& shard : find_shards(parts)) add(shard);
  for (auto& [array, runs] : runs_) {
    std::ranges::sort(runs, {}, [](const Run& run) { return run.rows.begin; });
  }
}

void RowSet::add(const DatasetLocation& shard) {
  const h5::File file = open_dataset_file(shard.file);
  if (reads_arrays_alone(file, shard)) {
    // One array alone, such as a grid, may be the same in other splits.
    std::string key;
    int64_t rows = 0;
    for (const std::string& name : shard.content.arrays) {
      const h5::Array array = find_named_array(file, shard.split, name);
      key += key_of(array);
      if (!array.shape().empty()) rows = array.shape()[0];
    }
    runs_[key].push_back({{0, rows}, shard_names_.size()});
    return name_shard(shard, shard.split);
  }
  const Arrays arrays = find_inputs(file, shard);
  const auto add_runs = [&](const h5::Array& array, const std::vector<Range>& runs) {
    std::vector<Run>& known = runs_[key_of(array)];
    for (const Range run : runs) known.push_back({run, shard_names_.size()});
  };
  const h5::Array inputs = file.array(arrays.images);
  const int64_t stored = inputs.shape().empty() ? 0 : inputs.shape()[0];
  const int64_t count = arrays.image_rows.count(stored);
  add_runs(inputs, runs_of(arrays.image_rows, count));
  // Parts of one virtual array are told apart by its own rows alone.
  if (count == stored) inputs.visit_sources(add_runs);
  name_shard(shard, arrays.name);
}

void RowSet::name_shard(const DatasetLocation& shard, const std::string& split) {
  shard_names_.push_back(fmt::format("{}:{}", shard.file.filename(), split));
  if (test_split_.empty() && is_test_data(shard, split)) test_split_ = shard_names_.back();
}

std::optional<RowSet::Overlap> RowSet::overlap_with(const RowSet& other) const {
  for (const auto& [array, own] : runs_) {
    const auto found = other.runs_.find(array);
    if (found == other.runs_.end()) continue;
    auto mine = own.begin();
    auto theirs = found->second.begin();
    while (mine != own.end() && theirs != found->second.end()) {
      if (!intersect(mine->rows, theirs->rows).empty()) {
        return Overlap{shard_names_[mine->shard], other.shard_names_[theirs->shard]};
      }
      ++(mine->rows.end <= theirs->rows.begin ? mine : theirs);
    }
  }
  return std::nullopt;
}

bool RowSet::has_same_rows_as(const RowSet& other) const {
  return std::ranges::equal(runs_, other.runs_, [](const auto& a, const auto& b) {
    return a.first == b.first && std::ranges::equal(a.second, b.second, {}, &Run::rows, &Run::rows);
  });
}

}  // namespace convoy
