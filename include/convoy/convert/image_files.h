// Image and volume files, read as the rows of a dataset that `convert` might have made of them.
#pragma once

#include <functional>

#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"

namespace convoy {

struct ImageFileOptions {
  DatasetInfo like;    ///< Gives the rows' shape and type. An extra is filled with -1.
  Tree preprocessing;  ///< As that dataset records it. May be null.
  int threads = 1;
  bool skip_bad = false;  ///< A file that cannot be used then gets a warning, and a negative label.
  bool legacy_decoding = false;  ///< Reads files as convoy 0.1.0 did, as a record by it implies.

  /// Whether float32 rows run from 0 to 1, as integer pixels do once scaled. If not, those are
  /// refused. Called at most once, at the first such file, and only if no range is recorded.
  std::function<bool()> has_unit_range = [] { return true; };

  /// Unless it is empty, the only file is a .npy of many samples, with its axes in this order.
  std::string layout;
};

/// Each is decoded when it is read. Where the record gives no size or channels, and a file has
/// others than the dataset, it is brought to those as by `convert --size --channels`, with one
/// warning.
std::unique_ptr<Dataset> open_image_files(std::vector<Path> files, const ImageFileOptions& options);

/// From a text file with one on each line. An empty `encoding` is UTF-8. Throws InputError.
std::vector<std::string> read_class_names(const Path& file, const std::string& encoding);

/// The flags of `convert` that give such rows.
std::string conversion_flags(const DatasetInfo& like, const Tree& preprocessing);

}  // namespace convoy
