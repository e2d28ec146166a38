// Where rows come from. Each kind of source implements Source, and the rest of a conversion is
// shared.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "image.h"

namespace convoy {

struct SourceSplit {
  std::string name;
  int64_t rows = 0;
  std::vector<int32_t> labels;     ///< One per row, or none.
  std::vector<std::string> names;  ///< Each row's file in UTF-8, or none.

  /// Where all rows are known to share it. They are then not probed, and none is skipped.
  std::optional<ImageFormat> format;
};

/// What a source holds, apart from pixels.
struct Catalogue {
  std::string kind;                  ///< Recorded in the output.
  std::vector<std::string> classes;  ///< Sorted.
  std::vector<SourceSplit> splits;
};

class Source {
 public:
  virtual ~Source() = default;
  virtual const Catalogue& catalogue() const = 0;

  /// Called on one thread before `rows` are used, in their order and without gaps, so that a
  /// source that is a stream can read them in.
  virtual void fetch(size_t /*split*/, Range /*rows*/) {}

  /// Any thread may call these on the rows fetched last. A bad image throws InputError with only
  /// the cause. `size` is as in Codec::decode.
  virtual ImageFormat probe(size_t split, int64_t row) const = 0;
  virtual Image decode(size_t split, int64_t row, int64_t size) const = 0;
};

/// Tells the kind of source, and lists its rows. Throws InputError.
std::unique_ptr<Source> open_source(const Path& path);

/// Null where the folder holds no IDX files.
std::unique_ptr<Source> open_idx_source(const Path& folder);

std::unique_ptr<Source> open_folder_source(const Path& folder);

/// Logs one warning, "left out <what> (N): a, b, ...", unless `names` is empty.
void report_left_out(const std::string& what, const std::vector<std::string>& names);

}  // namespace convoy
