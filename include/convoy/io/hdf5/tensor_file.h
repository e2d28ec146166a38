// HDF5 files of named arrays with attributes at the root, for checkpoints and predictions.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

namespace convoy {

/// The file appears under its name only on publish(). Failures throw WriteError.
class TensorFileWriter {
 public:
  /// A checksummed file can be damaged anywhere without crashing its reader. Its text attributes
  /// have a fixed length, which h5py gives as bytes. The arrays' values are not covered.
  enum class Structure { plain, checksummed };

  explicit TensorFileWriter(const Path& path, Structure structure = Structure::plain);
  ~TensorFileWriter();

  /// A "/" in `name` makes groups.
  void write(const std::string& name, const Shape& shape, std::span<const float> values);
  void write_texts(const std::string& name, std::span<const std::string> texts);

  /// For an array that comes a row at a time.
  void add_array(const std::string& name, const Shape& shape, DType type);
  void write_row(const std::string& name, int64_t row, const void* values);

  void set_attribute(const std::string& name, const std::string& text);
  void set_attribute(const std::string& name, int64_t number);
  void publish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Failures throw InputError.
class TensorFileReader {
 public:
  explicit TensorFileReader(const Path& path);
  ~TensorFileReader();

  /// Every array's full name, sorted, with no leading "/".
  std::vector<std::string> names() const;
  Shape shape(const std::string& name) const;

  /// `values` must hold exactly the array.
  void read(const std::string& name, std::span<float> values) const;
  /// In order, some rows at a time.
  void visit(const std::string& name, const std::function<void(std::span<const float>)>& use) const;
  /// Where in the file it lies as plain floats, if it does.
  std::optional<int64_t> plain_offset(const std::string& name) const;

  /// Nothing where the attribute is absent.
  std::optional<std::string> text_attribute(const std::string& name) const;
  std::optional<int64_t> integer_attribute(const std::string& name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convoy
