// Writes dataset files, in the layout that docs/datasets.md describes.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/base/tree.h"

namespace convoy {

/// Everything about a split but its pixels.
struct SplitHeader {
  std::string name;
  int64_t rows = 0;
  Shape image_shape;               ///< Channels last.
  DType pixel_type = DType::u8;    ///< u8 or u16.
  std::vector<int32_t> labels;     ///< One per row, or none.
  std::vector<std::string> names;  ///< Each row's source file in UTF-8, or none.
};

/// The file appears under its name only on publish(). Its bytes do not depend on how the rows are
/// divided among calls. Failures throw Error.
class DatasetWriter {
 public:
  /// `classes` is in label order; `preprocessing` is a table of what was done to the sources.
  DatasetWriter(const Path& path, const std::vector<std::string>& classes,
                const Tree& preprocessing);
  ~DatasetWriter();

  /// The split before it must have all its rows.
  void begin_split(const SplitHeader& header);

  /// Adds whole rows to the current split.
  void append(std::span<const std::byte> images);

  void publish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convoy
