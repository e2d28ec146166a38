// Writes datasets of named arrays, in the layout that docs/format-reference.md describes.
#pragma once

#include "convoy/base/field.h"
#include "convoy/data/dataset_writer.h"

namespace convoy {

/// The files appear under their names only on publish(). Failures throw Error.
class ArrayWriter {
 public:
  /// Of the header's splits only the names and the numbers of rows count. `arrays` has those of
  /// each split, under their own names.
  ArrayWriter(const Path& path, DatasetHeader header, std::vector<Fields> arrays);
  ~ArrayWriter();

  /// Adds the split's next row, given by its bytes in each array.
  void append(size_t split, std::span<const std::string> row);

  /// Replaces an earlier dataset of that name, with its shards.
  void publish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convoy
