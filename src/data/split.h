// Finding and checking the arrays of a dataset file.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "convoy/data/dataset.h"
#include "h5.h"

namespace convoy {

/// The version that is written, and the newest that is read.
constexpr int64_t dataset_format_version = 1;

/// One split's arrays, whose types and shapes are known to agree.
struct Split {
  DatasetInfo info;
  h5::Array images;
  std::optional<h5::Array> labels;
  bool channels_first = false;  ///< As stored; info.image_shape is always channels-last.
};

/// Opens a file, and refuses one of a newer format.
h5::File open_dataset_file(const Path& path);

/// The root's groups that hold `images`, sorted. Throws InputError where there are none.
std::vector<std::string> split_names(const h5::File& file);

/// Empty where the file names no classes.
std::vector<std::string> class_names(const h5::File& file);

Split open_split(const h5::File& file, const DatasetLocation& location);

/// Whether a stored value is a whole number in [0, limit). Labels are read as double, because HDF5
/// would silently clamp or round what an integer cannot hold.
inline bool is_label(double value, int64_t limit) {
  return value >= 0 && value < static_cast<double>(limit) && value == std::floor(value);
}

}  // namespace convoy
