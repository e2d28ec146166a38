// Labels in an HDF5 file of their own. Failures throw InputError.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "convoy/base/files.h"

namespace convoy {

struct StoredLabels {
  std::string origin;  ///< For messages: "/y in train_y.h5".
  std::vector<double> numbers;
  std::vector<std::string> classes;  ///< Empty where the file names none.
};

/// One label for each of `rows` images, from the array of that name. Without a name it is the one
/// that suits the `split`, and there may be none.
std::optional<StoredLabels> read_label_file(const Path& path, const std::string& array,
                                            const std::string& split, int64_t rows);

}  // namespace convoy
