// Which arrays of a file are a split's images and labels. Failures throw InputError.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "convoy/data/dataset.h"
#include "convoy/io/hdf5/h5.h"

namespace convoy {

/// The versions of a file of rows, of cases in tiles, of prompts, and of named arrays.
constexpr int64_t dataset_format_version = 1;
constexpr int64_t tiled_format_version = 2;
constexpr int64_t prompts_format_version = 3;
constexpr int64_t arrays_format_version = 4;

/// On an array of images or tokens, its RowsHash. At the root, a hash of the whole dataset. Either
/// is valid only in a sealed file.
constexpr const char* content_hash_attribute = "content_hash";

/// The rows of an array that belong to a split: a range, a list, or else all.
struct RowChoice {
  std::optional<Range> range;
  std::vector<int64_t> list;

  int64_t count(int64_t stored) const {
    return !list.empty() ? std::ssize(list) : range ? range->size() : stored;
  }

  /// The array's rows from the split's lowest to its highest, for a split of `rows`.
  Range reach(int64_t rows) const {
    if (list.empty()) return range.value_or(Range{0, rows});
    return {std::ranges::min(list), std::ranges::max(list) + 1};
  }

  /// The array's rows for as many of the split's `rows` as lie together, from the first on.
  Range run_at(Range rows) const {
    const int64_t shift = range ? range->begin : 0;
    if (list.empty()) return {rows.begin + shift, rows.end + shift};
    Range run{list[rows.begin], list[rows.begin] + 1};
    while (run.size() < rows.size() && list[rows.begin + run.size()] == run.end) ++run.end;
    return run;
  }
};

struct Arrays {
  std::string name;  ///< Of the split, for messages.
  std::string images;
  std::string labels;  ///< Empty where there are none.
  RowChoice image_rows;
  RowChoice label_rows;
  bool is_caffe = false;
};

/// Opens a file, and refuses one of a newer format.
h5::File open_dataset_file(const Path& path);

/// Whether its splits are groups as `convert` writes them.
bool has_own_layout(const h5::File& file);

/// Whether another program's file has an array that could be images or features.
bool has_images(const h5::File& file);

/// The paths of all its arrays of numbers.
std::vector<std::string> numeric_array_paths(const h5::File& file);

/// Sorted, and at least one.
std::vector<std::string> split_names(const h5::File& file);

/// In a file of convoy's own layout, the arrays that look like images and lie in no split.
std::vector<std::string> images_outside_splits(const h5::File& file);

/// `asked` if the file has it. Unasked, its only split, or else "train".
std::string choose_split(const h5::File& file, const std::string& asked);
/// The same among those `names`.
std::string choose_split(const h5::File& file, const std::string& asked,
                         const std::vector<std::string>& names);

/// Calls visit() for each item of h5::Array::read_list(). It reads a part at a time, since an item
/// of a Tree takes some 150 bytes.
void visit_list(const h5::Array& array, const std::function<void(const Tree&)>& visit);

/// Empty where the file names no classes.
std::vector<std::string> class_names(const h5::File& file);

/// The hash that `convert` stored, unless an HDF5 program has written to the file since.
std::optional<RowsHash> stored_hash_of(const h5::Array& images);

/// The root attribute `preprocessing`, parsed if it is JSON.
Tree preprocessing_of(const h5::File& file);

/// The same if it is a table, as `convert` writes it, and else null.
Tree preprocessing_record(const h5::File& file);

/// In a file without images, the array of labels for that split; empty where it has none.
std::string find_labels_alone(const h5::File& file, const std::string& split);

/// The arrays with positions that could stand in place of labels: those that `asked` names. Without
/// a name there are none beside an array that is called like labels.
std::vector<std::string> find_fields(const h5::File& file, const std::string& asked);

/// The array `targets` that goes with the images, or else the only one that is named like `y`. It
/// is empty where there is none.
std::string find_targets(const h5::File& file, const std::string& images_path);

Arrays find_arrays(const h5::File& file, const DatasetLocation& location);

/// The path of a shard's array of image tiles, which is empty if the shard has rows.
std::string find_image_tiles(const h5::File& file, const DatasetLocation& shard);

/// The path of a shard's images, whether they are rows or tiles.
std::string find_images_or_tiles(const h5::File& file, const DatasetLocation& shard);

// Fuel's files: an array at the root for each source, and an attribute `split` that shares out the
// rows.

/// Sorted. None for any other file.
std::vector<std::string> fuel_splits(const h5::File& file);

/// The location's `inputs` and `labels` choose among the sources. Throws InputError.
Arrays fuel_arrays(const h5::File& file, const std::string& split, const DatasetLocation& location);

}  // namespace convoy
