// HDF5 files of named float tensors with attributes at the root, as checkpoints are.
#pragma once

#include "convoy/io/hdf5/h5.h"

namespace convoy {

/// The file appears under its name only on publish(). Failures throw WriteError.
///
/// Its structure is checksummed, so it can be damaged anywhere without crashing its reader. For
/// that, text attributes have a fixed length, which h5py gives as bytes. The tensors' values are
/// not covered.
class TensorFileWriter {
 public:
  explicit TensorFileWriter(const Path& path)
      : pending_(path), file_(h5::File::create(pending_.temporary(), path, true)) {}

  /// A "/" in `name` makes groups.
  void write(const std::string& name, const Shape& shape, std::span<const float> values);
  void set_attribute(const std::string& name, const std::string& text);
  void set_attribute(const std::string& name, int64_t number) { file_.set_attribute(name, number); }
  void publish();

 private:
  PendingFile pending_;
  h5::File file_;
};

/// Failures throw InputError.
class TensorFileReader {
 public:
  explicit TensorFileReader(const Path& path) : file_(h5::File::open(path, h5::Reach::own_file)) {}

  /// Every array's full name, sorted, with no leading "/".
  std::vector<std::string> names() const;
  Shape shape(const std::string& name) const;

  /// `values` must hold exactly the array.
  void read(const std::string& name, std::span<float> values) const;
  /// Calls use() with the array's values in order, some rows at a time.
  void visit(const std::string& name, const std::function<void(std::span<const float>)>& use) const;
  /// The array's offset in the file, if it lies there as plain floats.
  std::optional<int64_t> plain_offset(const std::string& name) const;

  /// These give nothing where the attribute is absent.
  std::optional<std::string> text_attribute(const std::string& name) const;
  std::optional<int64_t> integer_attribute(const std::string& name) const;

 private:
  h5::File file_;
};

}  // namespace convoy
