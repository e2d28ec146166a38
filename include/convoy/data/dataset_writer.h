// Writes dataset files, in the layout that docs/format-reference.md describes.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/base/tree.h"
#include "convoy/data/foreign/carried_arrays.h"

namespace convoy {

/// Everything about a split but its pixels. Each list has the same number of items for each row, or
/// is empty. Text is UTF-8.
struct SplitHeader {
  std::string name;
  int64_t rows = 0;
  Shape image_shape;  ///< Channels last. Empty for text, where each row is a token.
  DType pixel_type = DType::u8;
  std::vector<int32_t> labels;
  std::vector<std::string> names;  ///< Source files.
  std::vector<std::string> groups;
  std::vector<std::string> captions;  ///< Filled up with empty ones.
  std::vector<ArrayFormat> arrays;    ///< Their rows come with the pixels.
  std::vector<float> targets;
  std::string target_kind;  ///< A TargetKind's name, where there are `targets`.
};

struct DatasetHeader {
  std::vector<std::string> classes;     ///< In label order.
  std::vector<std::string> vocabulary;  ///< In token order.
  Tree preprocessing = Tree::table();   ///< What was done to the sources.
  std::vector<SplitHeader> splits;
  std::vector<WholeArray> arrays;
  bool deflated = false;
  int64_t max_shard_bytes = 0;  ///< 0: one file holds it all.
  bool has_prompts = false;     ///< Whether the tokens are prompts with responses.
};

/// What one row has in each of its split's `arrays`, as RowArray::read() gives it.
using ArrayValues = std::vector<std::string>;

/// The files appear under their names only on publish(). Their bytes do not depend on how the rows
/// are divided among calls. Failures throw Error.
class DatasetWriter {
 public:
  /// Throws InputError if a shard's name is taken by a file that is no shard of `path`.
  DatasetWriter(const Path& path, DatasetHeader header);
  ~DatasetWriter();

  /// Each row is written once, in any order. A deflated dataset needs each row `packed` in zlib's
  /// format too, and a split with arrays needs each row's `values`.
  void write(size_t split, int64_t first_row, std::span<const std::byte> rows,
             std::span<const std::string> packed = {}, std::span<const ArrayValues> values = {});

  /// Adds to the record of preprocessing what only the rows have shown.
  void add_to_record(std::string_view key, Tree value);

  /// Replaces an earlier dataset of that name, with its shards.
  void publish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convoy
