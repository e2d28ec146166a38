// The safetensors format: a length, a JSON header, then raw little-endian arrays.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/base/tree.h"

namespace convoy {

/// Reads tensors one at a time. Failures throw InputError.
class SafetensorsReader {
 public:
  struct Entry {
    std::string dtype;
    Shape shape;
    Range bytes;  ///< In the file.
  };

  explicit SafetensorsReader(Path path);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  const Tree& metadata() const { return metadata_; }

  /// Converts F64, F32, F16 and BF16. `values` must hold exactly the tensor.
  void read(const std::string& name, std::span<float> values) const;

 private:
  Entry read_entry(const std::string& name, const Tree& fields, Range data) const;

  Path path_;
  std::map<std::string, Entry> entries_;
  Tree metadata_ = Tree::table();
};

/// Writes float32 tensors atomically, asking for one at a time. `metadata` is a table of strings.
void write_safetensors(const Path& path, const std::map<std::string, Shape>& shapes,
                       const Tree& metadata,
                       const std::function<std::span<const float>(const std::string&)>& values_of);

}  // namespace convoy
