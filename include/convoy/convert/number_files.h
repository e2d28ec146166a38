// Tables and NumPy arrays, read as the rows of a dataset of features or signals.
#pragma once

#include "convoy/base/tree.h"
#include "convoy/data/dataset.h"

namespace convoy {

struct NumberFileOptions {
  DatasetInfo like;       ///< Gives the rows' shape.
  Tree preprocessing;     ///< As that dataset records it, with its features' names. May be null.
  std::string encoding;   ///< Of the tables, if it is not UTF-8.
  bool skip_bad = false;  ///< A row that cannot be used then gets a warning, and a negative label.
  std::string layout;     ///< The order of an array's axes. If it is empty, the shape decides.
};

struct NumberFiles {
  std::unique_ptr<Dataset> rows;   ///< It must be read in ascending order.
  std::vector<std::string> names;  ///< For each row, its id or where it stands.
};

/// A table's columns are matched by name. An array may hold one sample or many, and signals in
/// either order of axes. Throws InputError.
NumberFiles open_number_files(const std::vector<Path>& files, const NumberFileOptions& options);

}  // namespace convoy
