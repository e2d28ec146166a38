#include "convoy/io/image/npy.h"

#include <fmt/ranges.h>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/io/image/codec.h"

namespace convoy {
namespace {

[[noreturn]] void refuse_npy_header() {
  throw InputError("its NumPy header is damaged");
}

/// What follows a key of the header, which is a Python dictionary.
std::string_view value_after(std::string_view header, std::string_view key) {
  const size_t found = header.find(fmt::format("'{}':", key));
  if (found == std::string::npos) refuse_npy_header();
  return trim(header.substr(found + key.size() + 3));
}

/// '<f4', '|u1'. A list of fields gets the kind 'V', and Python objects have 'O'.
ValueType type_in(std::string_view text) {
  if (text.size() < 4 || text[0] != '\'') return {.kind = 'V', .bytes = 0};
  return {.kind = text[2] == 'b' ? 'u' : text[2],
          .bytes = leading_integer(text.substr(3)),
          .is_big_endian = text[1] == '>'};
}

Shape shape_in(std::string_view text) {
  if (!text.starts_with('(') || !contains(text, ")")) refuse_npy_header();
  const std::string_view extents = text.substr(1, text.find(')') - 1);
  if (std::ranges::count(extents, ',') >= input_limit::npy_axes) {
    throw InputError("its shape is over the limit of {} axes", input_limit::npy_axes);
  }
  Shape shape;
  for (const std::string& part : split(extents, ',')) {
    const std::string_view number = trim(part);
    if (number.empty()) continue;
    // Python 2 ended long integers with an L.
    if (number.size() > 18 || number.find_first_not_of("0123456789L") != std::string::npos) {
      refuse_npy_header();
    }
    shape.push_back(leading_integer(number));
  }
  return shape;
}

std::string npy_layout(const Shape& shape) {
  std::string layout = evident_layout(shape);
  const bool has_large_axes = *std::min_element(shape.begin() + 1, shape.end()) > 4;
  if (layout.empty() && shape.size() == 4 && has_large_axes) return "ndhw";
  if (!layout.empty()) return layout;
  throw InputError(
      "the shape {} does not tell which axis holds the channels; give --layout, such as nhwc, nchw "
      "or ndhw",
      format_shape({shape.begin() + 1, shape.end()}));
}

}  // namespace

NpyHeader read_npy_header(Stream& stream) {
  const std::string magic = stream.read_exactly(8);
  if (!magic.starts_with("\x93NUMPY")) throw InputError("it is not a NumPy file");
  const ValueType length_type{.bytes = magic[6] == 1 ? 2 : 4};
  double length = 0;
  read_values(stream.read_exactly(length_type.bytes), length_type, {&length, 1});
  if (length > input_limit::npy_header_bytes) {
    throw InputError("its NumPy header is over the limit of {}",
                     format_bytes(input_limit::npy_header_bytes));
  }
  const std::string text = stream.read_exactly(static_cast<int64_t>(length));
  return {.shape = shape_in(value_after(text, "shape")),
          .type = type_in(value_after(text, "descr")),
          .is_fortran = value_after(text, "fortran_order").starts_with("True"),
          .bytes = 8 + length_type.bytes + std::ssize(text)};
}

AxisOrder npy_axes(const Shape& shape, const std::string& asked) {
  AxisOrder axes(shape, asked.empty() ? npy_layout(shape) : asked);
  if (axes.sample_axis() == 0) return axes;
  throw InputError("the samples must lie along the first axis; move it there with np.moveaxis");
}

Image decode_npy(std::string_view file, const DecodeOptions& /*options*/) {
  NpyHeader header = read_npy_header(*stream_of(file));
  header.type.check();
  if (header.shape.size() < 2 || header.shape.size() > 4) {
    throw InputError("its shape is {}, but an image or a volume has 2 to 4 axes",
                     format_shape(header.shape));
  }
  header.shape.insert(header.shape.begin(), 1);
  std::string layout = npy_layout(header.shape);
  if (header.is_fortran) {
    std::reverse(header.shape.begin() + 1, header.shape.end());
    std::reverse(layout.begin() + 1, layout.end());
  }
  return image_of_row(file.substr(header.bytes), header.type, {header.shape, layout});
}

std::string encode_npy(const Image& image) {
  using namespace std::string_literals;
  const ImageFormat& format = image.format;
  const Shape shape = format.channels == 1 ? format.extents() : format.shape();
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   format.type == DType::f32 ? 'f' : 'u', size_of(format.type),
                                   fmt::join(shape, ", "));
  // The signature, the version and the header's length take 10 bytes, and the values start at 128.
  header.resize(117, ' ');
  std::string file = "\x93NUMPY\x01\x00\x76\x00"s + header + '\n';
  append(file, image.bytes);
  return file;
}

}  // namespace convoy
