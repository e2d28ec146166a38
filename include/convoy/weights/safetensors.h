// The safetensors format: a length, a JSON header, then raw little-endian arrays.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "convoy/base/mapped_file.h"
#include "convoy/base/tree.h"

namespace convoy {

struct SafetensorsEntry {
  std::string dtype;
  Shape shape;
  Range bytes;  ///< In the file.
};

/// Reads tensors one at a time. Failures throw as fail_to_read() does.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const Path& path);

  const std::map<std::string, SafetensorsEntry>& entries() const { return entries_; }
  const Tree& metadata() const { return metadata_; }
  const MappedFile& file() const { return file_; }

  /// Whether its type is one of weights. Counters such as num_batches_tracked have others.
  bool holds_weights(const std::string& name) const;

  /// Converts F64, F32, F16, BF16, I64, I8 and BOOL. `values` must hold exactly the tensor.
  void read(const std::string& name, std::span<float> values) const;

 private:
  SafetensorsEntry read_entry(const std::string& name, const Tree& fields, Range data) const;

  Path path_;
  MappedFile file_;
  std::map<std::string, SafetensorsEntry> entries_;
  Tree metadata_ = Tree::table();
};

/// The format's name for fp32, bf16 or fp16.
const char* safetensors_type(DType type);

/// The bytes of the tensor `name` in that type. Throws InputError for a value that is too large.
std::string safetensors_bytes(std::span<const float> values, DType type, const std::string& name);

/// Writes atomically, with each tensor aligned to its type, and asks for the bytes of one at a
/// time. The entries need no `bytes`. `metadata` is a table of strings.
void write_safetensors(const Path& path, const std::map<std::string, SafetensorsEntry>& entries,
                       const Tree& metadata,
                       const std::function<std::string(const std::string&)>& bytes_of);

/// The same, for tensors too large to hold twice: `append` adds one's bytes to the end of `file`.
void write_safetensors_by_appending(
    const Path& path, const std::map<std::string, SafetensorsEntry>& entries, const Tree& metadata,
    const std::function<void(const std::string& name, const Path& file)>& append);

}  // namespace convoy
