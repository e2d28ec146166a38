// A plain struct, by which a task tells the datasets what to read.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace convoy {

/// PyTorch's losses pass over this class, unless they are given another.
constexpr int64_t usual_ignored_class = -100;

/// The integers that a module can look up: those from 0 to below `count`, and `ignored`.
struct IndexRange {
  int64_t count = 0;
  std::optional<int64_t> ignored;
};

/// Which field a task reads beside each image. Any of these but a label is the row's *extra*.
struct RowContent {
  enum class Kind { label, nothing, targets, mask, captions };

  Kind kind = Kind::label;
  bool unit_targets = false;       ///< Whether targets outside 0..1 are refused.
  bool unit_pixels = false;        ///< Whether floating-point pixels outside 0..1 are.
  bool missing_targets = false;    ///< Whether NaN may stand for a target that is not known.
  std::optional<int64_t> ignored;  ///< The value in a mask that stands for no class.
  int64_t words = 0;               ///< How many words of its captions a row has room for.
  int64_t buckets = 0;             ///< The words' hashes are below this.

  /// The arrays that a module takes. A file of named arrays gives just these, and no image. Any
  /// other gives its image, the field of `kind`, and those of them that are `beside_images`.
  std::vector<std::string> arrays;
  std::vector<std::string> beside_images;
  std::map<std::string, IndexRange> indices;  ///< For those arrays that the module indexes by.
};

}  // namespace convoy
