// Writing NumPy's .npy files.
#pragma once

#include <fstream>
#include <span>

#include "convoy/base/files.h"

namespace convoy {

/// A matrix of float32 whose number of rows is not known ahead. It appears only once published.
class NpyWriter {
 public:
  explicit NpyWriter(const Path& path);

  /// All rows have the same length.
  void add_row(std::span<const float> row);
  void publish();

 private:
  void write_header();
  void require_written() const;

  Path path_;
  PendingFile file_;
  std::ofstream stream_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

}  // namespace convoy
