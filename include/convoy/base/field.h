// The named, typed parts of a dataset's rows. A dataset offers fields, and a program feeds on them.
#pragma once

#include <string>
#include <vector>

#include "convoy/base/shape.h"

namespace convoy {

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
}  // namespace field

}  // namespace convoy
