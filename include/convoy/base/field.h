// The named, typed parts of a dataset's rows. A dataset offers fields, and a program feeds on them.
#pragma once

#include <string>
#include <vector>

#include "convoy/base/shape.h"

namespace convoy {

class Tree;

struct Field {
  std::string name;
  Shape shape;  ///< The shape in one row. It is empty for a single number.
  DType dtype = DType::f32;

  int64_t bytes() const { return byte_count(shape, dtype); }
  bool operator==(const Field&) const = default;
};

using Fields = std::vector<Field>;

/// The names of the fields that the built-in datasets offer.
namespace field {
constexpr const char* image = "image";        ///< Pixels as they are stored, channels last.
constexpr const char* tokens = "tokens";      ///< int32 [length]: a window of a text.
constexpr const char* label = "label";        ///< int32: the class, or 0. Negative in padding.
constexpr const char* targets = "targets";    ///< float32 as stored, or for text int32 tokens.
constexpr const char* mask = "mask";          ///< uint16 [positions..., 1]: class + 1, or 0.
constexpr const char* captions = "captions";  ///< int32 [words]: the words' hashes, and then -1.

/// The field of a named array. It is float32, int32 or uint8, in the stored shape.
inline std::string of_array(const std::string& name) {
  return "array " + name;
}
inline bool is_array(const std::string& field) {
  return field.starts_with(of_array(""));
}
}  // namespace field

/// Graphs compute on integers as float32, which holds all up to this size.
constexpr int32_t largest_exact_integer = 1 << 24;

/// For messages: "x (3x28x28 float32)" or "t (one int32)", and a list of those.
std::string describe_field(const Field& field);
std::string describe_fields(const Fields& fields);

/// A table of each field's `shape` and `dtype`, by its name.
Tree to_tree(const Fields& fields);

}  // namespace convoy
