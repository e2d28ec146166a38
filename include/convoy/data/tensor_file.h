// HDF5 files of named float32 arrays with text attributes at the root: checkpoints' container.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

namespace convoy {

/// The file appears under its name only on publish(). Failures throw Error.
class TensorFileWriter {
 public:
  explicit TensorFileWriter(const Path& path);
  ~TensorFileWriter();

  /// A "/" in `name` makes groups.
  void write(const std::string& name, const Shape& shape, std::span<const float> values);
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

  /// Nothing where the attribute is absent.
  std::optional<std::string> text_attribute(const std::string& name) const;
  std::optional<int64_t> integer_attribute(const std::string& name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace convoy
