// What `convoy inspect` says about a dataset file. Failures throw InputError.
#pragma once

#include <string>
#include <vector>

#include <optional>
#include "convoy/base/files.h"
#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"
#include "convoy/data/describe_cases.h"
#include "convoy/data/target_columns.h"

namespace convoy {

/// Whether the HDF5 file's root attribute `kind` is "checkpoint".
bool is_checkpoint_file(const Path& path);

/// A split of text has only a name, `tokens`, a type and `records`.
struct SplitDescription {
  std::string name;
  DType dtype = DType::u8;
  std::optional<int64_t> tokens;
  int64_t samples = 0;
  Shape shape;
  std::optional<std::vector<int64_t>> class_counts;  ///< By label, if the split has labels.
  int64_t invalid_labels = 0;
  Tree mean;  ///< This and `std` are as the file records them, which may be not at all.
  Tree std;
  int64_t files = 0;
  int64_t chunk_rows = 0;
  std::vector<std::string> extras;            ///< The other arrays beside the images and labels.
  std::optional<TargetsDescription> targets;  ///< Nothing where it has none, or they are maps.
  /// For what `convert` made of images with masks. In tiles, `shape` is the largest case's.
  std::optional<CasesDescription> cases;
  /// For prompts with responses: their `count`, `response_tokens` and `longest`. Else null.
  Tree records;
  /// In a split of named arrays, these go by their own names. Only `samples`, `files` and
  /// `chunk_rows` then count beside them.
  Fields arrays;
};

struct DatasetDescription {
  Path file;
  Tree format_version;  ///< These four are null where the file does not record them.
  Tree content_hash;
  Tree preprocessing;
  Tree vocabulary;  ///< The number of tokens in it.
  Tree tokenizer;   ///< The `files` and the `hash` of a stored tokenizer. Else null.
  std::vector<std::string> classes;
  std::vector<SplitDescription> splits;  ///< There is at least one.
};

/// It reads the labels and the targets, but no pixels.
DatasetDescription describe_dataset(const DatasetLocation& location);
Tree to_tree(const DatasetDescription& dataset);
std::string format_description(const DatasetDescription& dataset);

/// Each row's label, with -1 for an invalid one. It is empty if the split has no labels.
std::vector<int32_t> read_labels(const DatasetLocation& location);

/// The name of each row's source file. There are none unless the split records them all.
std::vector<std::string> read_names(const DatasetLocation& location);

/// What `convert` recorded that it did; null in other files.
Tree read_preprocessing(const Path& file);

/// Whether an array `labels` lies beside the images, and is not the one that the location names.
bool has_other_labels(const DatasetLocation& location);

/// `mean` and `std`, with a value for each channel, of some thousand rows spread over the dataset.
/// Of a table of features it reads all rows, up to about 256 MiB.
Tree estimate_statistics(Dataset& dataset);

/// Whether its pixels are integers, and the rows that are looked at have both 0 and 1, and nothing
/// else. It stops at the first other value, and reads at most 256 rows.
bool holds_zeros_and_ones(Dataset& dataset);

/// The splits of a file of images, sorted.
std::vector<std::string> splits_of(const DatasetLocation& location);

/// Arrays that look like images, but belong to none of those splits.
std::vector<std::string> stray_images_of(const DatasetLocation& location);

}  // namespace convoy
