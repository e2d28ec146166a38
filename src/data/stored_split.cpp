#include "stored_split.h"

#include <algorithm>

#include "convoy/io/hdf5/chunks.h"
#include "foreign/array_names.h"
#include "split.h"

namespace convoy {

std::unique_ptr<StoredSplit> StoredSplit::open(const DatasetLocation& location, int64_t shards) {
  h5::File file = open_dataset_file(location.file);
  if (!reads_arrays_alone(file, location)) {
    return std::make_unique<Split>(std::move(file), location, shards);
  }
  const std::string name = choose_split(file, location);
  auto split = std::make_unique<StoredSplit>(std::move(file));
  split->info_ = {.name = fmt::format("{}:{}", location.file.filename(), name),
                  .files = {location.file}};
  split->add_named_arrays(name, location.content.arrays, location.content, shards);
  split->describe_arrays_alone();
  return split;
}

void StoredSplit::add_named_arrays(const std::string& split, std::vector<std::string> names,
                                   const RowContent& content, int64_t shards) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (const std::string& name : names) {
    NamedArray& added =
        named_.emplace_back(find_named_array(*file_, split, name), name, content, shards);
    if (info_.rows == 0) info_.rows = added.rows();
    if (added.rows() != info_.rows) {
      added.array().place().fail(
          "it has {}, but the other arrays of {} have {}; give each a row for every sample",
          count_of(added.rows(), "row"), info_.name, info_.rows);
    }
    added.describe(info_);
    concurrency_ = std::min(concurrency_, added.array().concurrency());
  }
}

void StoredSplit::describe_arrays_alone() {
  const auto row_bytes = [](const NamedArray& each) { return each.field().bytes(); };
  const h5::Array& largest = std::ranges::max_element(named_, {}, row_bytes)->array();
  info_.chunk_rows = rows_fetched_together(largest, 0);
  info_.chunk_bytes = chunk_bytes(largest);
  RowsHash all;
  for (NamedArray& each : named_) {
    const std::optional<RowsHash> own = stored_hash_of(each.array());
    if (!own) return;
    all.add(0, *own);
  }
  info_.stored_hash = all;
}

std::vector<h5::Array*> StoredSplit::stored_arrays() {
  std::vector<h5::Array*> arrays;
  for (NamedArray& each : named_) arrays.push_back(&each.array());
  return arrays;
}

int64_t StoredSplit::slab_bytes() {
  int64_t bytes = 0;
  for (const h5::Array* array : stored_arrays()) bytes += array->direct_slab_bytes();
  return bytes;
}

int64_t StoredSplit::share_slabs_with(StoredSplit& other) {
  const std::vector<h5::Array*> own = stored_arrays();
  const std::vector<h5::Array*> others = other.stored_arrays();
  int64_t growth = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    growth += i < others.size() ? own[i]->share_slab_with(*others[i]) : own[i]->direct_slab_bytes();
  }
  return growth;
}

void StoredSplit::leave_library(bool keeps_descriptors) {
  const std::vector<h5::Array*> arrays = stored_arrays();
  if (std::ranges::any_of(arrays, &h5::Array::needs_library)) return;
  for (h5::Array* array : arrays) array->leave_library(keeps_descriptors);
  file_.reset();
}

void StoredSplit::stop_reading_ahead() {
  for (NamedArray& each : named_) each.array().stop_reading_ahead();
}

void StoredSplit::drop_cached_pages() {
  for (NamedArray& each : named_) each.array().drop_cached_pages();
}

void StoredSplit::require_written() const {
  if (info_.stored_hash) return;  // `convert` publishes only whole files.
  for (const NamedArray& each : named_) each.array().require_written({0, info_.rows});
}

void StoredSplit::read(Range rows, RowBuffer& out, int64_t first, int64_t /*limit*/) {
  for (NamedArray& each : named_) {
    if (std::byte* values = out.find(each.field().name, first)) each.read(rows, values);
  }
  auto* labels = out.find<int32_t>(field::label, first);
  if (labels != nullptr && !info_.has_labels) std::fill_n(labels, rows.size(), 0);
}

}  // namespace convoy
