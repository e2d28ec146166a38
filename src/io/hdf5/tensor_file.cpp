#include "convoy/io/hdf5/tensor_file.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/record.h"

namespace convoy {
namespace {

Range all_rows(const Shape& shape) {
  return {0, shape.empty() ? 1 : shape[0]};
}

/// A shape that the file cannot hold would make its readers ask for any amount of memory.
h5::Array stored_array(const h5::File& file, const std::string& name) {
  h5::Array array = file.array(name);
  const int64_t bytes = element_count(array.shape()) * array.storage().value_bytes;
  if (bytes / (array.storage().is_filtered ? input_limit::expansion : 1) <= file.bytes())
    return array;
  array.place().fail("its shape {} is more than the file holds, so the file is damaged",
                     format_shape(array.shape()));
}

h5::Array of_floats(h5::Array array) {
  if (!array.holds(DType::f32)) array.place().fail("it does not hold float32 values");
  return array;
}

/// Null where the attribute is absent.
Tree attribute_of_kind(const h5::File& file, const std::string& name, Tree::Kind kind,
                       const char* expected) {
  Tree value = file.attribute(name);
  if (value.is(kind) || value.is(Tree::Kind::null)) return value;
  file.place().fail("the attribute '{}' should be {}, but is {}", name, expected, value.describe());
}

}  // namespace

void TensorFileWriter::write(const std::string& name, const Shape& shape,
                             std::span<const float> values) {
  ensure(element_count(shape) == std::ssize(values), "a tensor's values fill its shape");
  h5::Array array = file_.make_array(name, shape, DType::f32);
  if (!values.empty()) array.write(all_rows(shape), DType::f32, values.data());
}

void TensorFileWriter::set_attribute(const std::string& name, const std::string& text) {
  file_.set_fixed_length_attribute(name, text);
}

void TensorFileWriter::publish() {
  file_.close();
  pending_.publish();
}

std::vector<std::string> TensorFileReader::names() const {
  auto names =
      filtered(file_.descendants(), [&](const std::string& name) { return file_.has_array(name); });
  std::ranges::sort(names);
  return names;
}

Shape TensorFileReader::shape(const std::string& name) const {
  return stored_array(file_, name).shape();
}

void TensorFileReader::read(const std::string& name, std::span<float> values) const {
  const h5::Array array = of_floats(stored_array(file_, name));
  if (element_count(array.shape()) != std::ssize(values)) {
    array.place().fail("its shape is {}, but {} values were expected", format_shape(array.shape()),
                       values.size());
  }
  if (!values.empty()) array.read(all_rows(array.shape()), DType::f32, values.data());
}

void TensorFileReader::visit(const std::string& name,
                             const std::function<void(std::span<const float>)>& use) const {
  constexpr int64_t floats_per_read = 1 << 16;
  const h5::Array array = of_floats(stored_array(file_, name));
  if (element_count(array.shape()) == 0) return;
  const int64_t rows = all_rows(array.shape()).end;
  const int64_t width = element_count(array.shape()) / rows;
  std::vector<float> values;
  for (int64_t first = 0, step = ceil_div(floats_per_read, width); first < rows; first += step) {
    const Range part{first, std::min(first + step, rows)};
    values.resize(part.size() * width);
    array.read(part, DType::f32, values.data());
    use(values);
  }
}

std::optional<int64_t> TensorFileReader::plain_offset(const std::string& name) const {
  return file_.array(name).plain_offset(DType::f32);
}

std::optional<std::string> TensorFileReader::text_attribute(const std::string& name) const {
  return from_tree<std::optional<std::string>>(
      attribute_of_kind(file_, name, Tree::Kind::text, "text"));
}

std::optional<int64_t> TensorFileReader::integer_attribute(const std::string& name) const {
  return from_tree<std::optional<int64_t>>(
      attribute_of_kind(file_, name, Tree::Kind::integer, "an integer"));
}

}  // namespace convoy
